#!/usr/bin/env python3
"""Time the CPU workloads of `weft bench` beside PyTorch, ONNX Runtime, CTranslate2 and llama.cpp.

All get the same shapes, random weights and the same number of threads. They take turns for several rounds, and each
figure is the best of its rounds' medians. It needs `pip install torch transformers onnx onnxruntime ctranslate2 gguf`,
and llama.cpp's programs on the PATH.
"""

import argparse
import copy
import functools
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ctranslate2
import gguf
import numpy as np
import onnxruntime
import torch
import transformers
from ctranslate2.converters import transformers as ctranslate2_loaders
from onnxruntime.quantization import quantize_dynamic

Timer = Callable[[], float]  # Runs one round, and returns its median in milliseconds.


@dataclass
class Workload:
    name: str
    architecture: str
    config: Any
    batch: int
    length: int
    new_tokens: int = 0
    beams: int = 1

    @property
    def kind(self) -> str:
        return self.config.model_type

    @functools.cached_property
    def model(self) -> Any:
        return getattr(transformers, self.architecture)(self.config).eval()

    @functools.cached_property
    def input(self) -> torch.Tensor:
        if self.kind == "vit":
            return torch.randn(self.batch, 3, 224, 224)
        return torch.randint(5, 30000, (self.batch, self.length))


def workloads() -> list[Workload]:
    """The shapes of tools/workloads.cc."""
    minilm = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    stack = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}
    sizes: dict[str, Any] = {f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in stack.items()}
    tokens: dict[str, Any] = {"vocab_size": 32768, "pad_token_id": 32767, "decoder_start_token_id": 32767}
    marian = transformers.MarianConfig(d_model=512, activation_function="relu", **sizes, **tokens)
    return [
        Workload("cpu-minilm-1", "BertModel", minilm, 1, 16),
        Workload("cpu-bert-1", "BertModel", transformers.BertConfig(), 1, 128),
        Workload("cpu-bert-8", "BertModel", transformers.BertConfig(), 8, 128),
        Workload(
            "cpu-vit-1", "ViTForImageClassification", transformers.ViTConfig.from_dict({"num_labels": 1000}), 1, 197
        ),
        Workload("cpu-gpt2-1", "GPT2LMHeadModel", transformers.GPT2Config(), 1, 16, 64),
        Workload("cpu-translate-8", "MarianMTModel", marian, 8, 32, 32, 4),
    ]


@dataclass
class Setup:
    weft: str
    threads: int
    seconds: float
    folder: Path

    def timer(self, call: Callable[[], object]) -> Timer:
        call()

        def one_round() -> float:
            times: list[float] = []
            while sum(times) < self.seconds:
                start = time.perf_counter()
                call()
                times.append(time.perf_counter() - start)
            return 1e3 * statistics.median(times)

        return one_round

    def converted(self, name: str, write: Callable[[str], object]) -> str:
        if not (self.folder / name).exists():
            write(str(self.folder / name))
        return str(self.folder / name)


def output_of(*command: object) -> str:
    return subprocess.run([str(part) for part in command], check=True, capture_output=True, text=True).stdout


def weft(work: Workload, setup: Setup) -> Iterator[tuple[str, Timer]]:
    def one_round(*options: str) -> float:
        sizes = ["--threads", setup.threads, "--seconds", setup.seconds]
        return json.loads(output_of(setup.weft, "bench", work.name, "--json", *sizes, *options))["ms"]

    yield "f32", one_round
    yield "f16", functools.partial(one_round, "--dtype", "f16")
    yield "int8", functools.partial(one_round, "--quantize", "int8")


def pytorch(work: Workload, setup: Setup) -> Iterator[tuple[str, Timer]]:
    torch.set_num_threads(setup.threads)
    call = work.model.forward
    if work.new_tokens:
        lengths = {"min_new_tokens": work.new_tokens, "max_new_tokens": work.new_tokens}
        call = functools.partial(work.model.generate, num_beams=work.beams, do_sample=False, **lengths)
    yield "f32", setup.timer(functools.partial(torch.inference_mode()(call), work.input))


class Encoder(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, given: torch.Tensor) -> torch.Tensor:
        return self.model(given)[0]


class Gpt2Step(torch.nn.Module):
    """The last token's logits, with the cache as plain tensors of [2, batch, heads, tokens, head size]."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, positions: torch.Tensor, *pasts: torch.Tensor) -> tuple[torch.Tensor, ...]:
        body, presents = self.model.transformer, []
        x = body.wte(ids) + body.wpe(positions)
        seen = torch.arange(pasts[0].shape[3] + ids.shape[1]) <= positions[0, :, None]
        for block, past in zip(body.h, pasts, strict=True):
            heads = block.attn.c_attn(block.ln_1(x)).unflatten(2, (3, -1, block.attn.head_dim)).permute(2, 0, 3, 1, 4)
            presents.append(torch.cat([past, heads[1:]], 3))
            mixed = torch.nn.functional.scaled_dot_product_attention(heads[0], presents[-1][0], presents[-1][1], seen)
            x = x + block.attn.c_proj(mixed.transpose(1, 2).flatten(2))
            x = x + block.mlp(block.ln_2(x))
        return self.model.lm_head(body.ln_f(x[:, -1:])), *presents


def empty_cache(work: Workload) -> dict[str, torch.Tensor]:
    shape = (2, work.batch, work.config.n_head, 0, work.config.n_embd // work.config.n_head)
    return {f"past{layer}": torch.zeros(shape) for layer in range(work.config.n_layer)}


def export_onnx(work: Workload, path: str) -> None:
    """Eager attention and the session's own fusions ran faster than what its optimizer for Transformers makes."""
    if work.kind == "gpt2":
        cache = empty_cache(work)
        axes = {"ids": {1: "new"}, "positions": {1: "new"}} | {name: {3: "earlier"} for name in cache}
        inputs = (work.input, torch.arange(work.length)[None], *cache.values())
        torch.onnx.export(
            Gpt2Step(work.model).eval(), inputs, path, input_names=[*axes], dynamic_axes=axes, dynamo=False
        )
        return
    model = copy.deepcopy(work.model)
    model.set_attn_implementation("eager")
    torch.onnx.export(Encoder(model).eval(), (work.input,), path, input_names=["input"], dynamo=False)


def decode_greedily(work: Workload, session: Any) -> None:
    ids, cache = work.input.numpy(), {name: past.numpy() for name, past in empty_cache(work).items()}
    for end in range(work.length, work.length + work.new_tokens):
        positions = np.arange(end - ids.shape[1], end)[None]
        logits, *presents = session.run(None, {"ids": ids, "positions": positions, **cache})
        ids, cache = logits.argmax(-1), dict(zip(cache, presents, strict=True))


def onnx_runtime(work: Workload, setup: Setup) -> Iterator[tuple[str, Timer]]:
    if work.beams > 1:
        return
    exact = setup.converted(f"{work.name}.onnx", functools.partial(export_onnx, work))
    quantize = functools.partial(quantize_dynamic, exact, per_channel=True, op_types_to_quantize=["MatMul"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setup.threads
    for precision, path in [("f32", exact), ("int8", setup.converted(f"{work.name}-int8.onnx", quantize))]:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        if work.new_tokens:
            yield precision, setup.timer(functools.partial(decode_greedily, work, session))
        else:
            yield precision, setup.timer(functools.partial(session.run, None, {"input": work.input.numpy()}))


def export_ctranslate2(work: Workload, path: str) -> None:
    loader = {"bert": "BertLoader", "gpt2": "GPT2Loader", "marian": "MarianMTLoader"}[work.kind]
    spec = getattr(ctranslate2_loaders, loader)().get_model_spec(work.model)
    words = ["<s>", "</s>", "<unk>", "<|endoftext|>", *map(str, range(4, work.config.vocab_size))]
    if work.kind == "marian":  # The loader drops the padding token, which is the last.
        spec.register_source_vocabulary(words[:-1])
        spec.register_target_vocabulary(words[:-1])
    else:
        spec.register_vocabulary(words)
    spec.validate()
    spec.optimize()
    os.mkdir(path)
    spec.save(path)


def ctranslate(work: Workload, setup: Setup) -> Iterator[tuple[str, Timer]]:
    if work.kind == "vit":
        return
    path = setup.converted(f"{work.name}.ct2", functools.partial(export_ctranslate2, work))
    words = [[str(token) for token in row] for row in work.input.tolist()]
    count = work.new_tokens
    for precision, compute_type in [("f32", "float32"), ("int8", "int8")]:
        options = {"compute_type": compute_type, "intra_threads": setup.threads}
        if work.kind == "bert":
            call = functools.partial(ctranslate2.Encoder(path, **options).forward_batch, words)
        elif work.kind == "gpt2":
            search = {"min_length": count, "max_length": count, "include_prompt_in_result": False}
            call = functools.partial(ctranslate2.Generator(path, **options).generate_batch, words, **search)
        else:
            search = {"min_decoding_length": count, "max_decoding_length": count, "beam_size": work.beams}
            call = functools.partial(ctranslate2.Translator(path, **options).translate_batch, words, **search)
        yield precision, setup.timer(call)


def export_gguf(work: Workload, matrix_type: gguf.GGMLQuantizationType, path: str) -> None:
    config = work.config
    writer = gguf.GGUFWriter(path, work.kind)
    writer.add_context_length(1024 if work.kind == "gpt2" else config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(4 * config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_layer_norm_eps(1e-5)
    writer.add_causal_attention(work.kind == "gpt2")
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config.vocab_size)
    writer.add_token_type_count(2)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[work.kind.upper()], config.num_hidden_layers)
    for name, parameter in work.model.named_parameters():
        if name.startswith("pooler."):
            continue
        values = (parameter.T if ".c_" in name and parameter.ndim == 2 else parameter).detach().contiguous().numpy()
        stored = names.get_name(name, try_suffixes=(".weight", ".bias"))
        assert stored, f"llama.cpp has no name for {name}"
        is_matrix = values.ndim == 2 and stored.startswith(("blk.", "token_embd."))
        kind = matrix_type if is_matrix else gguf.GGMLQuantizationType.F32
        writer.add_tensor(stored, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_cpp(work: Workload, setup: Setup) -> Iterator[tuple[str, Timer]]:
    """Its benchmark takes one sequence, so a batch is timed as its sequences in turn. Decoding leaves the search out."""
    if work.kind not in ("bert", "gpt2"):
        return
    if work.new_tokens:
        sizes = ["-p", "0", "-n", "0", "-pg", f"{work.length},{work.new_tokens}", "-r", "1"]
    else:
        sizes = ["-p", str(work.length), "-n", "0", "-embd", "1", "-fa", "1", "-r", str(1 + 512 // work.length)]

    def one_round(path: str) -> float:
        report = json.loads(output_of("llama-bench", "-m", path, "-t", setup.threads, "-o", "json", *sizes))
        return work.batch * statistics.median(report[0]["samples_ns"]) / 1e6

    for precision, name in [("f32", "F32"), ("f16", "F16"), ("int8", "Q8_0")]:
        write = functools.partial(export_gguf, work, gguf.GGMLQuantizationType[name])
        yield precision, functools.partial(one_round, setup.converted(f"{work.name}-{precision}.gguf", write))


RUNTIMES = {
    "Weft": weft,
    "PyTorch": pytorch,
    "ONNX Runtime": onnx_runtime,
    "CTranslate2": ctranslate,
    "llama.cpp": llama_cpp,
}


def race(work: Workload, setup: Setup, runtimes: list[str], rounds: int) -> None:
    timers = {(precision, name): timer for name in runtimes for precision, timer in RUNTIMES[name](work, setup)}
    best: dict[tuple[str, str], float] = {}
    for _ in range(rounds):
        for key, timer in timers.items():
            time.sleep(0.1)  # Until the last runtime's threads have stopped spinning.
            best[key] = min(timer(), best.get(key, float("inf")))
    for precision in dict.fromkeys(precision for precision, _ in best):
        cells = [f"{best[precision, name]:.4g}" if (precision, name) in best else "" for name in runtimes]
        print(f"| `{work.name}` | {precision} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="by default all")
    parser.add_argument("--weft", default="build/bin/weft")
    parser.add_argument("--runtimes", nargs="+", choices=RUNTIMES, default=list(RUNTIMES))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.3, help="of each turn")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the converted models for the next run")
    options = parser.parse_args()
    known = {work.name: work for work in workloads()}
    if unknown := set(options.workloads) - set(known):
        parser.error(f"no such workload: {', '.join(unknown)}")

    transformers.logging.set_verbosity_error()
    print(f"| Milliseconds | Weights | {' | '.join(options.runtimes)} |\n|{' --- |' * (2 + len(options.runtimes))}")
    with tempfile.TemporaryDirectory() as temporary:
        setup = Setup(options.weft, options.threads, options.seconds, options.keep or Path(temporary))
        setup.folder.mkdir(parents=True, exist_ok=True)
        for name in dict.fromkeys(options.workloads or known):
            race(known.pop(name), setup, options.runtimes, options.rounds)


if __name__ == "__main__":
    main()
