#!/usr/bin/env python3
"""Time whole commands on a GPU, from process start, beside sentence-transformers and transformers in fp16.

Run it twice, so that the files are cached. The peers only compute; Weft also prints its results.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

LINES, IMAGES = 100_000, 10_000
EMBED = """
from sentence_transformers import SentenceTransformer
model = SentenceTransformer(model, device="cuda").half()
run = lambda: model.encode(lines, batch_size=512)
"""
CLASSIFY = """
from transformers import pipeline
model = pipeline("image-classification", model, device="cuda", dtype="float16")
run = lambda: model(lines, batch_size=128, num_workers=len(os.sched_getaffinity(0)))
"""
PEER = """
import os, sys, time
model, lines = sys.argv[1], open(sys.argv[2]).read().splitlines()
{load}
start = time.perf_counter()
assert len(run()) == len(lines)
print(f"  of which {{time.perf_counter() - start:.2f}} s after loading", file=sys.stderr)
"""


def write_photo(path: Path) -> Path:
    """Smooth colours with some grain, at ImageNet's usual size."""
    random = np.random.default_rng(int(path.stem))
    smooth = Image.fromarray(random.integers(0, 224, (24, 32, 3), np.uint8)).resize((500, 375))
    Image.fromarray(np.asarray(smooth) + random.integers(0, 32, (375, 500, 1), np.uint8)).save(path, quality=90)
    return path


def report(name: str, *command: str | Path) -> None:
    def cpu_seconds() -> float:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return used.ru_utime + used.ru_stime

    start, cpu_before = time.perf_counter(), cpu_seconds()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    seconds = time.perf_counter() - start
    busy = (cpu_seconds() - cpu_before) / seconds
    print(f"{name}: {seconds:.2f} s, {busy:.1f} of {len(os.sched_getaffinity(0))} cores busy", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="lines to embed, such as those of `bible -f gen1:1-rev22:21`")
    parser.add_argument("--weft", default="build/bin/weft")
    parser.add_argument("--generator", default="openai-community/gpt2")
    parser.add_argument("--embedder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--classifier", default="google/vit-base-patch16-224")
    parser.add_argument("--peers", nargs="*", choices=["embed", "classify"], default=["embed", "classify"])
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as threads:
        lines, images = Path(name, "lines.txt"), Path(name, "images.txt")
        lines.write_text("".join(islice(cycle(options.text.read_text().splitlines(True)), LINES)))
        photos = threads.map(write_photo, (Path(name, f"{i}.jpg") for i in range(IMAGES // 10)))
        images.write_text("".join(f"{path}\n" for path in photos) * 10)

        report("weft generate", options.weft, "generate", options.generator, "Once upon", "--max-new-tokens=1")
        for command, model, listing, load in (
            (["embed"], options.embedder, lines, EMBED),
            (["classify", "--top-k=5"], options.classifier, images, CLASSIFY),
        ):
            report(f"weft {command[0]}", options.weft, *command, model, "--json", "--input", listing)
            if command[0] in options.peers:
                report("its peer", sys.executable, "-c", PEER.format(load=load), model, listing)


if __name__ == "__main__":
    main()
