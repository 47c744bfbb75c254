#!/usr/bin/env python3
"""Time Weft beside compiled PyTorch on one GPU: the named workloads, and a dozen `other-` shapes.

PyTorch runs in bf16 under torch.compile, replayed as one CUDA graph. Its decoding leaves out the prompt and the
encoder, which Weft's includes. The models compile side by side, a process each, and are then timed one at a time.
"""

import argparse
import json
import multiprocessing
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import torch
import torch.nn.functional as F
from peer_models import Bert, Block, CachedDecoder, Decoding, Vit
from torch import Tensor, nn

Call = Callable[[], object]
GPU, BF16 = "cuda", torch.bfloat16
LENGTHS = json.loads(Path(__file__).with_name("lengths.json").read_text())


def tokens(*shape: int) -> Tensor:
    return torch.randint(5, 30000, shape, device=GPU)


def captured(call: Call) -> Call:
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return partial(lambda _: graph.replay(), call)  # The call keeps its tensors alive.


def infer(model: nn.Module, *inputs: object, compiles: bool = True, one_row: bool = False) -> Call:
    torch.set_grad_enabled(False)
    model.to(GPU, BF16).eval()
    ready = torch.compile(model, dynamic=False, disable=not compiles, options={"coordinate_descent_tuning": one_row})
    return captured(partial(ready, *inputs))


def encode(batch: int, length: int, width: int = 768, heads: int = 12, layers: int = 12) -> Call:
    return infer(Bert(width, heads, layers), tokens(batch, length), torch.arange(length))


def encode_packed(lengths: list[int]) -> Call:
    offsets = torch.tensor([0, *lengths]).cumsum(0).int()
    return infer(Bert(), tokens(sum(lengths)), torch.cat([torch.arange(n) for n in lengths]), (offsets, max(lengths)))


def classify(batch: int) -> Call:
    return infer(Vit(), torch.randn(batch, 3, 224, 224, dtype=BF16))


def decode(shape: Decoding) -> Call:
    model = CachedDecoder(shape)
    step = infer(model, one_row=shape.batch * shape.beams == 1)

    def run() -> None:
        model.place.fill_(shape.start)
        for _ in range(shape.steps):
            step()

    return run


def train(model: nn.Module, find_loss: Callable[[], Tensor]) -> Call:
    """Autocast over float32 weights, clipping, and fused AdamW."""
    torch.set_default_device(None)  # Marian draws a number for each layer, which the host then reads.
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-5, fused=True, capturable=True)
    compiled = torch.compile(torch.autocast(GPU, BF16, cache_enabled=False)(find_loss), dynamic=False)

    def step() -> None:
        optimizer.zero_grad()
        compiled().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    return captured(step)


def train_vit() -> Call:
    model, pixels, labels = Vit(), torch.randn(128, 3, 224, 224), tokens(128) % 1000
    return train(model, lambda: F.cross_entropy(model(pixels), labels))


def train_text(name: str) -> Call:
    import transformers as hf  # It takes seconds, and only these need it.

    lengths = torch.tensor(LENGTHS.get(name, [1024] * 16))
    mask = torch.arange(int(lengths.max())) < lengths[:, None]
    ids = tokens(*mask.shape) * mask
    inputs = {"input_ids": ids, "attention_mask": mask.long()}
    model: nn.Module
    if name == "train-gpt2":
        config = {"vocab_size": 50304, "attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0, "use_cache": False}
        model, inputs = hf.GPT2LMHeadModel(hf.GPT2Config.from_dict(config)), {"input_ids": ids, "labels": ids}
    elif name == "train-bert":
        model, inputs["labels"] = hf.BertForSequenceClassification(hf.BertConfig()), tokens(len(ids)) % 2
    else:
        stack = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}
        sizes = {f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in stack.items()}
        base = {"vocab_size": 32768, "d_model": 512, "activation_function": "relu", "pad_token_id": 0}
        model = hf.MarianMTModel(hf.MarianConfig.from_dict({**base, **sizes, "decoder_start_token_id": 0}))
        inputs |= {"decoder_input_ids": ids, "labels": ids.masked_fill(~mask, -100)}
    return train(model, lambda: model(**inputs).loss)


@dataclass
class Workload:
    prepare: Callable[[], Call]
    arguments: list[str] = field(default_factory=list)  # For `weft bench`, if it does not know the name.


def other(model: list[str], batch: int, length: int, **config: int) -> list[str]:
    settings = (f"--config={key}={value}" for key, value in config.items())
    return [*model, "--random-weights", f"--batch={batch}", f"--length={length}", *settings]


def other_encoder(batch: int, length: int, width: int, heads: int, layers: int) -> tuple[str, Workload]:
    config = {"hidden_size": width, "intermediate_size": 4 * width, "num_attention_heads": heads}
    config |= {"num_hidden_layers": layers, "max_position_embeddings": 4096}
    arguments = other(["bert", "--architecture=BertModel"], batch, length, **config)
    prepare = partial(encode, batch, length, width, heads, layers)
    return f"other-encoder-{width}-{batch}x{length}", Workload(prepare, arguments)


def other_decoder(batch: int, length: int, width: int, heads: int, layers: int) -> tuple[str, Workload]:
    shape = Decoding(batch, length, 128, width, heads, layers)
    config = {"n_embd": width, "n_head": heads, "n_layer": layers, "n_positions": 4096}
    arguments = other(["gpt2", f"--new-tokens={shape.steps}"], batch, length, **config)
    return f"other-decoder-{width}-{batch}x{length}", Workload(partial(decode, shape), arguments)


WORKLOADS = {
    "bert-1": Workload(lambda: encode(1, 128)),
    "bert-64": Workload(lambda: encode(64, 128)),
    "bert-ragged": Workload(lambda: encode_packed(LENGTHS["bert-ragged"])),
    "vit-1": Workload(lambda: classify(1)),
    "vit-128": Workload(lambda: classify(128)),
    "vit-block": Workload(  # Eager is faster here.
        lambda: infer(Block(1280, 16, True), torch.randn(128, 256, 1280, dtype=BF16), compiles=False)
    ),
    "gpt2-1": Workload(lambda: decode(Decoding(1, 128, 256, 768, 12, 12))),
    "gpt2-32": Workload(lambda: decode(Decoding(32, 128, 256, 768, 12, 12))),
    "llama-1": Workload(lambda: decode(Decoding(1, 128, 256, 2048, 32, 16, 128256, llama=True))),
    "translate-1": Workload(lambda: decode(Decoding(1, 0, 32, 512, 8, 6, 32768, beams=4, source=32))),
    "translate-64": Workload(lambda: decode(Decoding(64, 0, 32, 512, 8, 6, 32768, beams=4, source=32))),
    "summarize-8": Workload(lambda: decode(Decoding(8, 0, 128, 1024, 16, 12, 50265, beams=4, source=512))),
    **{name: Workload(partial(train_text, name)) for name in ("train-gpt2", "train-bert", "train-translate")},
    "train-vit": Workload(train_vit),
} | dict(
    [
        other_encoder(1, 21, 384, 12, 6),
        other_encoder(37, 45, 384, 12, 6),
        other_encoder(300, 30, 512, 8, 6),
        other_encoder(3, 333, 640, 10, 6),
        other_encoder(1, 77, 1024, 16, 6),
        other_encoder(5, 2500, 1024, 16, 6),
        other_encoder(11, 600, 1536, 16, 6),
        other_encoder(2, 1500, 4096, 32, 2),
        other_decoder(3, 700, 640, 10, 6),
        other_decoder(21, 50, 1024, 16, 6),
        other_decoder(150, 20, 1280, 20, 6),
        other_decoder(6, 300, 4096, 32, 2),
    ]
)


def time_peer(name: str, seconds: float, parent: Connection) -> None:
    torch.set_num_threads(1)
    torch.set_default_device(GPU)
    call = WORKLOADS[name].prepare()
    call()
    torch.cuda.synchronize()
    parent.send("ready")
    parent.recv()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    parent.send(1e3 * statistics.median(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""], help="of the workloads' names; by default all")
    parser.add_argument("--weft", default="build/bin/weft")
    parser.add_argument("--seconds", type=float, default=1, help="for each side of each workload")
    options = parser.parse_args()

    # As daemons, they end with this process if one of them fails.
    processes, peers = multiprocessing.get_context("spawn"), {}
    for name in WORKLOADS:
        if name.startswith(tuple(options.prefixes)):
            peers[name], theirs = processes.Pipe()
            processes.Process(target=time_peer, args=(name, options.seconds, theirs), daemon=True).start()
            theirs.close()
    for peer in peers.values():
        peer.recv()
    for name, peer in peers.items():
        peer.send("go")
        theirs_ms = peer.recv()
        print(f"{name:26} PyTorch {theirs_ms:7.3f} ms", end="")
        bench = [options.weft, "bench", *(WORKLOADS[name].arguments or [name]), f"--seconds={options.seconds}"]
        for dtype in ["bf16"] if name.startswith("train-") else ["bf16", "f16"]:
            ours_ms = json.loads(subprocess.check_output([*bench, "--dtype", dtype, "--json"]))["ms"]
            print(f"   Weft in {dtype} {ours_ms:7.3f} ms, {theirs_ms / ours_ms:.2f}x", end="")
        print(flush=True)


if __name__ == "__main__":
    main()
