"""The tiny checkpoints of tests/reference/tasks.py, on WEFT_DEVICE."""

import json
import os
from pathlib import Path

import pytest
import weft

TINY = Path(__file__).resolve().parents[1] / "data" / "tasks"


@pytest.fixture
def device():
    return os.environ.get("WEFT_DEVICE", "cpu")


@pytest.fixture
def load(device):
    return lambda name, **options: weft.Model.load(TINY / name, **{"device": device, "dtype": "f32"} | options)


@pytest.fixture
def expected():
    """What the reference libraries make of them."""
    return json.loads((TINY / "expected.json").read_text())
