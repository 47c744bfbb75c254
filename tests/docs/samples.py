"""Turns the samples of a page into one shell script, which runs them from top to bottom.

    sh            runs as it is
    python, cpp   all of a page's make one program, which runs in the place of the last; C++ samples are statements
    yaml          goes to `run_yaml`, of stand_ins.sh, unless another sample uses it
    text, json    are output, and do not run

A sample whose first line is a comment with only a file's name is saved as that file, for later samples to use. One that
follows `<!-- not run: REASON -->` is reported as skipped. pages/PAGE.sh prepares what a page assumes, and pages/PAGE.h
declares the variables that its C++ does. Those that follow `<!-- needs a GPU -->` make a script of their own, in which
nothing is replaced.
"""

import re
import shlex
import textwrap
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^(?: *<!-- (?:not run: (.+)|(needs a GPU)) -->\n)?( *)```(\w*)\n((?s:.*?))^\3```$", re.MULTILINE)


@dataclass
class Sample:
    line: int
    language: str
    text: str
    why_not_run: str | None
    needs_gpu: bool

    @property
    def file(self) -> str | None:
        named = re.match(r"(?:#|//) ([\w./-]+\.\w+)\n", self.text)
        return named[1] if named and self.language != "sh" else None


def samples_of(page: Path) -> list[Sample]:
    text = page.read_text()
    return [
        Sample(text.count("\n", 0, found.start(5)), found[4], textwrap.dedent(found[5]), found[1], bool(found[2]))
        for found in FENCE.finditer(text)
    ]


def companion(page: Path, suffix: str) -> str:
    path = HERE / "pages" / (page.stem.lower() + suffix)
    return path.read_text() if path.exists() else ""


def save(text: str, file: str) -> str:
    return f"save {file} {shlex.quote(text)}"


def cpp_program(page: Path, samples: list[Sample]) -> str:
    """Each sample is a scope within that of the one before, so it may use or hide their variables."""
    body = companion(page, ".h") + "".join(f'{{\n#line {s.line + 1} "{page}"\n{s.text}' for s in samples)
    include = re.compile(r"^#include .*$", re.MULTILINE)
    head = "\n".join(["#include <weft/weft.h>", "#include <iostream>", *include.findall(body)])
    return f"{head}\nint main() {{\n{include.sub('', body)}{'}' * len(samples)}}}\n"


def gpu_script_of(page: Path) -> str:
    """These samples are benchmarks and soaks, which start in the project's root and print their figures."""
    samples = [s for s in samples_of(page) if s.needs_gpu]
    steps = [f"echo '== {page.name}:{s.line}'\n{s.text}" for s in samples]
    return "\n".join(['ln -s "$ROOT"/{benchmarks,build,tests} .', *steps])


def script_of(page: Path) -> str:
    samples = [s for s in samples_of(page) if not (s.why_not_run or s.needs_gpu or s.language in ("text", "json"))]
    steps = [f"source {shlex.quote(str(HERE / 'stand_ins.sh'))}", companion(page, ".sh")]
    for sample in samples:
        steps.append(f"echo '== {page.name}:{sample.line}'")
        program = [s for s in samples if s.language == sample.language and not s.file]
        if sample.file:
            steps.append(save(sample.text, sample.file))
            if sample.language == "yaml" and not any(sample.file in s.text for s in samples if s is not sample):
                steps.append(f"run_yaml {sample.file}")
        elif sample.language == "sh":
            steps += [save(sample.text, '"$SCRATCH/sample.sh"'), 'source "$SCRATCH/sample.sh"']
        elif sample.language == "yaml":
            steps += [save(sample.text, "sample.yaml"), "run_yaml sample.yaml"]
        elif sample.language not in ("python", "cpp"):
            raise ValueError(f"{page.name}:{sample.line}: nothing runs a sample in '{sample.language}'")
        elif sample is program[-1] and sample.language == "python":
            steps += [save("".join(s.text for s in program), "samples.py"), "python3 samples.py"]
        elif sample is program[-1]:
            steps += [save(cpp_program(page, program), "samples.cc"), "run_cpp samples.cc"]
    return "\n".join(steps)
