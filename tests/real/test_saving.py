"""transformers, sentence-transformers and peft load what Weft has trained and saved, and compute the same."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer

DATA = Path(__file__).resolve().parents[1] / "data"
IDS = [5, 17, 9, 33, 8, 2]
RECORDS: dict[str, dict[str, Any]] = {
    "causal-lm": {"ids": IDS},
    "masked-lm": {"ids": IDS},
    "seq2seq": {"ids": IDS, "target_ids": IDS[2:]},
    "classification": {"ids": IDS, "label": 1},
    "token-classification": {"ids": IDS, "labels": [0, 1, 1, 0, 1, 0]},
    "image-classification": {"image": "image.png", "label": 1},
    "embedding": {"ids": IDS, "target_ids": IDS[2:]},
}
TRAINED = {
    "causal-lm": ["gpt2", "gpt2-odd", "llama", "llama-odd", "qwen2", "qwen2-yarn"],
    "masked-lm": ["bert", "bert-odd-masked", "bert-pretraining", "roberta-masked", "distilbert-masked"],
    "seq2seq": ["bart", "marian", "marian-odd", "fsmt", "fsmt-odd", "t5", "t5-odd-flan"],
    "classification": ["bert-sequence", "bert-odd-masked", "roberta-token", "distilbert-masked", "bart"],
    "token-classification": ["bert", "xlm-roberta-sequence", "distilbert-token"],
    "image-classification": ["vit"],
    "embedding": ["bert-token", "llama", "t5-encoder"],
}
ADAPTED = {
    "causal-lm": ["gpt2", "llama"],
    "masked-lm": ["roberta-masked"],
    "seq2seq": ["t5", "marian"],
    "classification": ["bert-sequence", "bert-odd-masked", "roberta-masked", "distilbert-masked"],
    "token-classification": ["bert"],
    "image-classification": ["vit"],
    "embedding": ["bert"],
}

Weft = Callable[..., list[dict]]


def pairs(cases: dict[str, list[str]]) -> list[tuple[str, str]]:
    return [(task, name) for task, names in cases.items() for name in names]


def train(weft: Weft, folder: Path, model: Path | str, task: str, records: list[dict], **more: Any) -> Path:
    (folder / "train.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    job = {"model": str(model), "task": task, "train_data": "train.jsonl", "output_dir": "out", "max_steps": 3}
    if "classification" in task:
        job["labels"] = ["no", "yes"]
    (folder / "job.yaml").write_text(json.dumps(job | {"learning_rate": 0.01} | more))
    weft("train", folder / "job.yaml", "--json")
    return folder / "out"


def train_tiny(weft: Weft, folder: Path, task: str, name: str, **more: Any) -> Path:
    model = shutil.copytree(DATA / "models" / name, folder / "model")
    if task == "masked-lm":
        for file in (DATA / "tasks" / "bert").glob("tokenizer*"):
            shutil.copy(file, model)
    if task == "image-classification":
        (model / "preprocessor_config.json").write_text('{"size": 32}')
        shutil.copy(min((DATA / "images").glob("*.png")), folder / "image.png")
    other = {"ids": IDS[1:], "target_ids": IDS[:2]} if task == "embedding" else {}
    return train(weft, folder, model, task, [RECORDS[task], RECORDS[task] | other], **more)


def class_of(folder: Path) -> Any:
    return getattr(transformers, json.loads((folder / "config.json").read_text())["architectures"][0])


def load_strictly(folder: Path, task: str) -> Any:
    model, loading = class_of(folder).from_pretrained(folder, output_loading_info=True)
    if model.config.model_type == "fsmt":  # It computes its sinusoids anew.
        loading["missing_keys"] = [key for key in loading["missing_keys"] if ".embed_positions." not in key]
    if task == "embedding":  # Embeddings do not use BERT's pooler.
        loading["missing_keys"] = [key for key in loading["missing_keys"] if not key.startswith("pooler.")]
    assert not any(loading.values()), loading
    return model


def require_same_outputs(weft: Weft, folder: Path, model: Any, task: str) -> None:
    inputs = {"input_ids": torch.tensor([IDS])}
    if task == "image-classification":
        inputs = {"pixel_values": torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))}
    if task == "seq2seq":
        inputs["decoder_input_ids"] = torch.tensor([IDS[:4]])
    with torch.no_grad():
        expected = model.eval()(**inputs, **({"use_cache": False} if task == "seq2seq" else {}))[0]
    files = folder.parent / "inputs.safetensors", folder.parent / "outputs.safetensors"
    save_file(inputs, files[0])
    weft("forward", folder, "--inputs", files[0], "--outputs", files[1], "--overwrite")
    (actual,) = load_file(files[1]).values()
    assert (actual - expected).abs().max() <= 1e-4 * expected.abs().max()


@pytest.mark.parametrize(("task", "name"), pairs(TRAINED))
def test_transformers_loads_a_trained_model(task: str, name: str, weft: Weft, tmp_path: Path) -> None:
    out = train_tiny(weft, tmp_path, task, name)
    require_same_outputs(weft, out, load_strictly(out, task), task)


@pytest.mark.parametrize(("task", "name"), pairs(ADAPTED))
@pytest.mark.filterwarnings("error:Found missing adapter keys")
def test_peft_loads_a_trained_adapter(task: str, name: str, weft: Weft, tmp_path: Path) -> None:
    out = train_tiny(weft, tmp_path, task, name, lora={"r": 4, "lora_alpha": 12})
    assert peft.PeftConfig.from_pretrained(out).base_model_name_or_path == str(tmp_path / "model")
    head = {"num_labels": 2, "ignore_mismatched_sizes": True} if "classification" in task else {}
    base = class_of(out / "base").from_pretrained(tmp_path / "model", dtype=torch.float32, **head)
    require_same_outputs(weft, out, peft.PeftModel.from_pretrained(base, out), task)


def test_an_adapter_of_a_hub_model_holds_no_base(weft: Weft, tmp_path: Path) -> None:
    name = "distilbert/distilgpt2"
    out = train(weft, tmp_path, name, "causal-lm", [{"text": "Hello there"}], lora={"target_modules": ["c_attn"]})
    assert not (out / "base").exists()
    require_same_outputs(weft, out, peft.AutoPeftModelForCausalLM.from_pretrained(out), "causal-lm")


def test_weft_loads_a_classifier_that_peft_made(weft: Weft, tmp_path: Path) -> None:
    torch.manual_seed(0)
    name = "sentence-transformers/all-MiniLM-L6-v2"
    base = transformers.AutoModelForSequenceClassification.from_pretrained(name, num_labels=5)
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="SEQ_CLS", use_rslora=True, init_lora_weights=False))
    model.save_pretrained(tmp_path / "adapter")
    require_same_outputs(weft, tmp_path / "adapter", model, "classification")


@pytest.mark.parametrize("model", [DATA / "tasks" / "embedder", "sentence-transformers/all-MiniLM-L6-v2"])
def test_sentence_transformers_loads_a_trained_embedder(model: Path | str, weft: Weft, tmp_path: Path) -> None:
    records = [{"text": "a cat", "text_pair": "the kitten"}, {"text": "a car", "text_pair": "the lorry"}]
    out = train(weft, tmp_path, model, "embedding", records)
    text = "the cat sat " * 200
    actual = torch.tensor(weft("embed", out, records=[{"text": text}])[0]["embedding"])
    assert (
        actual - SentenceTransformer(str(out), device="cpu").encode(text, convert_to_tensor=True)
    ).abs().max() < 1e-4


@pytest.mark.parametrize(
    ("kind", "task"),
    [
        ("llama", "causal-lm"),
        ("t5", "seq2seq"),
        ("bart", "seq2seq"),
        ("marian", "seq2seq"),
        ("fsmt", "seq2seq"),
        ("roberta", "masked-lm"),
    ],
)
def test_transformers_loads_a_model_from_scratch(kind: str, task: str, weft: Weft, tmp_path: Path) -> None:
    if kind == "t5":
        sizes = {"d_model": 32, "d_ff": 32, "num_layers": 1}
    elif task == "seq2seq":
        sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1}
    else:
        sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    (tmp_path / "model.yaml").write_text(json.dumps({"extends": kind, "config": sizes}))
    out = train(weft, tmp_path, "model.yaml", task, [RECORDS[task]])
    require_same_outputs(weft, out, load_strictly(out, task), task)
    text = "Dvořák <mask> 🎻"
    assert (
        weft("tokenize", out, records=[{"text": text}])[0]["ids"]
        == transformers.AutoTokenizer.from_pretrained(out)(text).input_ids
    )
