"""Runs every command and code sample of the manual, and follows its links. samples.py says how to write a sample."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from samples import FENCE, HERE, PAGES, ROOT, gpu_script_of, samples_of, script_of

SKIPPED = 77  # The status of `skip`, in stand_ins.sh.
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run(script, tmp_path):
    (tmp_path / "work").mkdir()
    environment = os.environ | {
        "ROOT": str(ROOT),
        "BUILD": str(ROOT / "build"),
        "SCRATCH": str(tmp_path),
        "PORT": str(free_port()),
        "PATH": os.pathsep.join([str(HERE / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    (tmp_path / "page.sh").write_text(script)
    with (tmp_path / "log").open("w") as log:
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", tmp_path / "page.sh"],
            cwd=tmp_path / "work",
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        status = shell.wait(timeout=1200)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # Any server that it started.
    lines = [line[:200] for line in (tmp_path / "log").read_text(errors="replace").splitlines()]
    if status == SKIPPED:
        pytest.skip(lines[-1])
    if status != 0:
        pytest.fail("\n".join([line for line in lines if line.startswith("== ")][-1:] + lines[-30:]), pytrace=False)


@each_page
def test_samples_run(page, tmp_path):
    run(script_of(page), tmp_path)


@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs a GPU")
@pytest.mark.parametrize("page", [p for p in PAGES if any(s.needs_gpu for s in samples_of(p))], ids=lambda p: p.stem)
def test_gpu_samples_run(page, tmp_path):
    try:
        run(gpu_script_of(page), tmp_path)
    finally:
        print((tmp_path / "log").read_text())


@pytest.mark.parametrize(
    "reason",
    [pytest.param(s.why_not_run, id=f"{p.stem}:{s.line}") for p in PAGES for s in samples_of(p) if s.why_not_run],
)
def test_sample_that_cannot_run(reason):
    pytest.skip(reason)


@each_page
def test_no_sample_escapes(page):
    prose = FENCE.sub("", page.read_text())
    assert not re.findall(r"\n\n {4}\S.*|```", prose), "fence each sample, and name its language"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}) |" not in PAGES[0].read_text()] == []


def test_the_worked_example_is_the_built_in_definition():
    shown = next(s for s in samples_of(ROOT / "docs/extending.md") if s.file == "mpnet.yaml")
    assert shown.text.removeprefix("# mpnet.yaml\n") == (ROOT / "models/definitions/mpnet.yaml").read_text()
