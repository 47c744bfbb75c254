"""Runs the `weft` command. WEFT names the binary, and WEFT_DEVICE the device."""

import json
import os
import subprocess
from pathlib import Path

import pytest

BINARY = os.environ.get("WEFT", Path(__file__).resolve().parents[2] / "build/bin/weft")


@pytest.fixture
def weft():
    """`weft(command, model, *options, records=...)` runs in float32, and returns the JSON objects that it prints."""

    def run(*arguments, records=None):
        command = [BINARY, *map(str, arguments), "--dtype", "f32", "--device", os.environ.get("WEFT_DEVICE", "cpu")]
        if records is not None:
            command += ["--json", "--input", "-", "--input-format", "jsonl"]
        lines = "".join(json.dumps(record) + "\n" for record in records or [])
        finished = subprocess.run(command, input=lines.encode(), capture_output=True, check=False)
        assert finished.returncode == 0, finished.stderr.decode()
        return [json.loads(line) for line in finished.stdout.splitlines()]

    return run
