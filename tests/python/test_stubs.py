"""The stubs have every option of the C++ library, and a type checker can use them."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import weft

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = Path(weft.__file__).parent
# For a graph that is built in C++, or filled in by the library.
NOT_IN_PYTHON = {"Batch": {"tensors", "truncated"}}


def fields_of(struct):
    headers = "".join(path.read_text() for folder in ("tasks", "formats") for path in (ROOT / folder).rglob("*.h"))
    body = re.search(rf"^struct {struct} {{(.*?)^}};", headers, re.MULTILINE | re.DOTALL)[1]
    declarations = re.sub(r"//.*|<.*>|=[^,;]*|.*\) const.*", "", body)
    return set(re.findall(r"(\w+)\s*[,;]", declarations))


def keywords_of(name):
    scope = ast.parse((PACKAGE / "_weft.pyi").read_text())
    for part in name.split("."):
        scope = next(node for node in scope.body if getattr(node, "name", "") == part)
    return {argument.arg for argument in scope.args.kwonlyargs}


@pytest.mark.parametrize(
    ("struct", "function"),
    [
        ("ModelOptions", "Model.load"),
        ("EmbedOptions", "Model.embed"),
        ("ClassifyOptions", "Model.classify"),
        ("RerankOptions", "Model.rerank"),
        ("NodeOptions", "Model.classify_nodes"),
        ("GenerateOptions", "Model.generate"),
        ("ScoreOptions", "Model.score"),
        ("SaveOptions", "Model.save"),
        ("TrainOptions", "Trainer.__init__"),
        ("CollatorOptions", "Collator.__init__"),
        *((name, f"{name}.__init__") for name in ["Input", "Prompt", "Batch", "TrainingExample"]),
        *((name, f"{name}.__init__") for name in ["LoraOptions", "DictionaryOptions"]),
    ],
)
def test_every_field_is_a_keyword(struct, function):
    assert keywords_of(function) == fields_of(struct) - NOT_IN_PYTHON.get(struct, set())


def test_mypy_accepts_the_manual_and_finds_a_wrong_option(tmp_path):
    samples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    program = "".join(sample for sample in samples if "torch" not in sample)
    (tmp_path / "program.py").write_text(program + "gpt.generate(['hi'], num_beams='4')\n")
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--no-error-summary", "program.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(PACKAGE.parent)},
        capture_output=True,
        text=True,
        check=False,
    )
    [complaint] = checked.stdout.splitlines()
    assert '"num_beams"' in complaint
