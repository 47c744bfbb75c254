#!/usr/bin/env python3
"""Measure what surrounds the arithmetic on a CPU: the time to start, private memory, and tokenizing beside `tokenizers`."""

import argparse
import json
import os
import pydoc_data.topics
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tokenizers

MINILM, GPT2 = "sentence-transformers/all-MiniLM-L6-v2", "openai-community/gpt2"


def least_seconds(call: Callable[[], object], repeats: int) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(seconds() for _ in range(repeats))


def run(*command: str) -> bytes:
    return subprocess.run(command, check=True, capture_output=True).stdout


def private_mib(command: list[str]) -> float:
    """The peak of the memory that no file backs, sampled while the command runs."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) if found else 0)
            time.sleep(0.002)
    return peak / 1024


def report_memory(weft: str, model: str, *options: str) -> None:
    command = [weft, "bench", model, "--device", "cpu", "--length", "16", "--seconds", "0.1", "--json", *options]
    counted = json.loads(run(*command))["peak_mib"]
    print(f"{model} {' '.join(options)}: {private_mib(command):.0f} MiB private; weights, cache and arena {counted}")


def report_tokenizing(weft: str, model: str) -> None:
    """Weft's time is that of the whole command, with loading and printing. The peer's is that of its fastest call."""
    paragraphs = [" ".join(part.split()) for text in pydoc_data.topics.topics.values() for part in text.split("\n\n")]
    lines = 10 * [paragraph for paragraph in paragraphs if paragraph]
    peer = tokenizers.Tokenizer.from_pretrained(model)
    peer.no_padding()
    peer.no_truncation()
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
        print(*lines, sep="\n", file=file, flush=True)
        megabytes = os.path.getsize(file.name) / 1e6
        ours = least_seconds(lambda: run(weft, "tokenize", model, "--input", file.name, "--threads", "1"), 3)
    theirs = least_seconds(lambda: peer.encode_batch_fast(lines), 2)
    print(f"{model}: tokenizes {megabytes / ours:.1f} MB/s on one thread, and tokenizers {megabytes / theirs:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", default="build/bin/weft")
    weft = parser.parse_args().weft
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    seconds = least_seconds(lambda: run(weft, "embed", MINILM, "--device", "cpu", "A first sentence."), 10)
    print(f"{MINILM}: the first vector after {1e3 * seconds:.0f} ms")
    report_memory(weft, MINILM)
    report_memory(weft, "HuggingFaceTB/SmolLM2-135M-Instruct", "--new-tokens", "4")
    for options in [], ["--dtype", "f16"], ["--quantize", "int8"]:
        report_memory(weft, GPT2, "--new-tokens", "4", *options)
    for model in MINILM, GPT2, "google-t5/t5-small":
        report_tokenizing(weft, model)


if __name__ == "__main__":
    main()
