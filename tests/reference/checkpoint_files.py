"""Writes tests/data/files: one state dict as torch.save and safetensors write it, and a sentence-transformers model."""

import argparse
import collections
import io
import os
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from safetensors.torch import save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer
from transformers import BertConfig, BertModel, BertTokenizer

FOLDER = Path(__file__).parents[1] / "data" / "files"


class Node:
    """Points back to its parent, as omegaconf's nodes do."""

    def __init__(self, parent: "Node | None") -> None:
        self.parent = parent
        self.content: dict[str, Any] = {}


class Call:
    """Pickled as a call, which Python would make on loading."""

    def __reduce__(self) -> tuple[Any, ...]:
        return os.getcwd, ("argument",)


def state_dict() -> dict[str, torch.Tensor]:
    shared = torch.randn(4, 6)
    tensors = torch.nn.Linear(3, 2).state_dict()
    tensors.update(shared=shared, transposed=shared.t(), window=shared[1:3, 2::2], expanded=shared[0].expand(3, 6))
    tensors.update(scalar=torch.tensor(2.5), empty=torch.zeros(0, 3), parameter=torch.nn.Parameter(torch.randn(2)))
    tensors["annotated"] = torch.randn(3)
    tensors["annotated"].note = "A tensor with an attribute is pickled differently."
    for name in ["float16", "bfloat16", "float64", "int64", "int32", "int16", "int8", "uint8", "bool"]:
        tensors[name] = (torch.rand(5) * 100).to(getattr(torch, name))
    return tensors


def training_state(model: dict[str, torch.Tensor]) -> dict[str, Any]:
    root = Node(None)
    root.content["child"] = Node(root)
    return {
        "model": model,
        "args": argparse.Namespace(arch="transformer", layers=6, dropout=0.1, share=True, path=None, betas=(0.9, 0.98)),
        "cfg": root,
        "numbers": [255, 65535, -1, 2**40, -(2**63), 2**70],
        "vocab": {
            "stoi": collections.defaultdict(int, {"é": 1}),
            "freqs": collections.Counter("aab"),
            "special": {"<s>"},
            "itos": {0: "<s>"},
        },
        "call": Call(),
        "nothing": None,
    }


def write_torch_files() -> None:
    model = state_dict()
    plain = {name: tensor.detach().clone(memory_format=torch.contiguous_format) for name, tensor in model.items()}
    save_file(plain, FOLDER / "expected.safetensors", {"format": "pt"})
    torch.save(model, FOLDER / "state_dict.bin")
    torch.save({"sparse": torch.eye(2).to_sparse()}, FOLDER / "sparse.pt")
    for protocol in [2, 3, 4, 5]:
        torch.save(training_state(model), FOLDER / f"zip{protocol}.pt", pickle_protocol=protocol)
    for protocol in [2, 4]:
        path = FOLDER / f"legacy{protocol}.pt"
        torch.save(training_state(model), path, pickle_protocol=protocol, _use_new_zipfile_serialization=False)

    # With its limit at 0, zipfile writes every size and offset as it would in an archive of over 4 GiB.
    source = zipfile.ZipFile(io.BytesIO((FOLDER / "zip2.pt").read_bytes()))
    for name, method in [("zip64.pt", zipfile.ZIP_STORED), ("deflated.pt", zipfile.ZIP_DEFLATED)]:
        with mock.patch("zipfile.ZIP64_LIMIT", 0), zipfile.ZipFile(FOLDER / name, "w", method) as archive:
            for entry in source.namelist():
                with archive.open(entry, "w", force_zip64=True) as target:
                    target.write(source.read(entry))


def write_sentence_transformer() -> None:
    target = FOLDER / "sentence_transformer"
    with tempfile.TemporaryDirectory() as folder:
        config = BertConfig(vocab_size=5, hidden_size=4, num_hidden_layers=1, num_attention_heads=1)
        BertModel(config).save_pretrained(folder)
        BertTokenizer().save_pretrained(folder)
        dense = Dense(8, 4, init_weight=torch.arange(32.0).reshape(4, 8))
        last = Dense(4, 3, bias=False, activation_function=None)
        modules = [Transformer(folder), Pooling(4, ["mean", "cls"], include_prompt=False), dense, last, Normalize()]
        model = SentenceTransformer(
            modules=modules, prompts={"query": "query: "}, default_prompt_name="query", truncate_dim=2
        )
        model.save(f"{folder}/saved", create_model_card=False)
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(f"{folder}/saved", target, ignore=shutil.ignore_patterns("tokenizer*"))
    for name in ["config.json", "model.safetensors"]:
        (target / name).unlink()


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    write_torch_files()
    write_sentence_transformer()


if __name__ == "__main__":
    main()
