"""The jobs of examples/training, for a few steps each. transformers must read what they write, and agree on it."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.image_utils import load_image

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "training"
CLASSES = {
    "gpt": "AutoModelForCausalLM",
    "classifier": "AutoModelForSequenceClassification",
    "translation": "AutoModelForSeq2SeqLM",
    "vit": "AutoModelForImageClassification",
}
TEXT = "And God said, Let there be forty-two"


@pytest.mark.parametrize("example", CLASSES)
def test_transformers_gives_the_same_logits(example: str, weft: Callable[..., list[dict]], tmp_path: Path) -> None:
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("data", "out"))
    subprocess.run([sys.executable, tmp_path / "prepare.py", example], check=True)
    briefly = ["--max-steps", 8, "--warmup-steps", 1, "--logging-steps", 4, "--max-eval-samples", 16]
    first, last = weft("train", tmp_path / example / "job.yaml", "--json", *briefly)
    assert last["loss"] < first["loss"]

    out = tmp_path / example / "out"
    model, loading = getattr(transformers, CLASSES[example]).from_pretrained(out, output_loading_info=True)
    assert not any(loading.values()), loading
    if example == "vit":
        image = next((tmp_path / "vit" / "data" / "valid" / "bag").iterdir())
        inputs = transformers.AutoImageProcessor.from_pretrained(out)(load_image(str(image)), return_tensors="pt")
    else:
        inputs = transformers.AutoTokenizer.from_pretrained(out)(TEXT, return_tensors="pt")
        assert weft("tokenize", out, records=[{"text": TEXT}])[0]["ids"] == inputs["input_ids"][0].tolist()
    if example == "translation":
        inputs["decoder_input_ids"] = inputs["input_ids"][:, :9].clone()
    with torch.no_grad():
        expected = model(**inputs).logits

    save_file(dict(inputs), tmp_path / "inputs.safetensors")
    weft("forward", out, "--inputs", tmp_path / "inputs.safetensors", "--outputs", tmp_path / "outputs.safetensors")
    logits = load_file(tmp_path / "outputs.safetensors")["logits"]
    assert (logits - expected).abs().max() <= 1e-4 * expected.abs().max()
    if example == "vit":
        best = weft("classify", out, records=[{"image": str(image)}])[0]["labels"][0]
        assert best["label"] == model.config.id2label[int(expected.argmax())]
        assert best["score"] == pytest.approx(float(expected.softmax(-1).max()), rel=1e-4)
    assert json.loads((out / "metrics.jsonl").read_text().splitlines()[-1]) == last
