#!/usr/bin/env python3
"""Look for shapes at which Weft is slower than their neighbours predict, on a GPU.

Each line of the sweep varies the batch or the length of one model. A shape's predicted time lies between those of its
two neighbours, where its floor lies between theirs. Each line prints its times and its worst ratio to the prediction.
"""

import argparse
import json
import statistics
import subprocess
from dataclasses import dataclass, field

FLOPS_PER_MS, BYTES_PER_MS = 800e9, 3e9
BATCHES = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512]
LENGTHS = [8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096]
HEADS = {384: 12, 768: 12, 1024: 16, 1280: 16, 4096: 32}  # By width.
VOCABULARY, NEW_TOKENS = 50257, 16


@dataclass
class Line:
    width: int
    batches: list[int]
    lengths: list[int]
    generates: bool = False
    search: list[str] = field(default_factory=list)

    @property
    def layers(self) -> int:
        return 2 if self.width > 2048 else 12

    def arguments(self) -> list[str]:
        width, heads = self.width, HEADS[self.width]
        if self.generates:
            model = ["gpt2", "--new-tokens", str(NEW_TOKENS), *self.search]
            config = {"n_embd": width, "n_head": heads, "n_layer": self.layers, "n_positions": 8192}
        else:
            model = ["bert", "--architecture", "BertModel"]
            config = {"hidden_size": width, "intermediate_size": 4 * width, "num_attention_heads": heads}
            config |= {"num_hidden_layers": self.layers, "max_position_embeddings": 8192, "vocab_size": 1000}
        sizes = ["--batch", ",".join(map(str, self.batches)), "--length", ",".join(map(str, self.lengths))]
        return [*model, *sizes, "--random-weights", *(f"--config={key}={value}" for key, value in config.items())]

    def floor(self, batch: int, length: int) -> float:
        """The products at the tensor cores' peak, plus the weights and the cache at the memory's."""
        weights, per_key = self.layers * 12 * self.width**2, self.layers * 4 * self.width
        reading = batch * length * (2 * weights + per_key * length) / FLOPS_PER_MS + 2 * weights / BYTES_PER_MS
        if not self.generates:
            return reading
        weights += VOCABULARY * self.width
        step = batch * 2 * weights / FLOPS_PER_MS + (2 * weights + batch * length * per_key) / BYTES_PER_MS
        return reading + NEW_TOKENS * step


def lines(width: int) -> list[Line]:
    return [
        Line(width, BATCHES, [8]),
        Line(width, BATCHES, [100]),
        Line(width, [1], LENGTHS),
        Line(width, [8], LENGTHS),
        Line(width, BATCHES, [16], generates=True),
        Line(width, BATCHES, [16], generates=True, search=["--temperature=0.8", "--top-k=0", "--top-p=0.9"]),
        Line(width, [1], LENGTHS, generates=True),
    ]


def measure(line: Line, weft: str, seconds: float, *options: str) -> list[float]:
    command = [weft, "bench", *line.arguments(), "--json", "--seconds", str(seconds), *options]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [json.loads(row)["ms"] for row in output.splitlines()]


def compare_stream(batch: int, weft: str) -> None:
    """Lengths from 64 to 192 that change on every call, against the mean of such lengths held fixed."""
    fixed = statistics.mean(measure(Line(768, [batch], list(range(68, 192, 8))), weft, 0.05))
    [changing] = measure(Line(768, [batch], [128]), weft, 2, "--changing")
    print(f"batch {batch}: {changing:.3f} ms changing, {fixed:.3f} fixed: {fixed / changing:.0%}", flush=True)


def sweep(line: Line, weft: str, seconds: float) -> None:
    times = measure(line, weft, seconds)
    shapes = [(batch, length) for length in line.lengths for batch in line.batches]
    floors = [line.floor(*shape) for shape in shapes]

    def excess(i: int) -> float:
        place = (floors[i] - floors[i - 1]) / (floors[i + 1] - floors[i - 1])
        return times[i] / (times[i - 1] + place * (times[i + 1] - times[i - 1]))

    worst = max(range(1, len(shapes) - 1), key=excess)
    kind = " ".join(["generating", *line.search]) if line.generates else "encoding"
    print(f"width {line.width}, {kind}: at worst {excess(worst):.2f}, at {shapes[worst]}")
    print("   ", *(f"{batch}x{length}={ms:.3g}" for (batch, length), ms in zip(shapes, times, strict=True)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", default="build/bin/weft")
    parser.add_argument("--widths", type=int, nargs="+", choices=HEADS, default=list(HEADS))
    parser.add_argument("--only", choices=["encoding", "generating", "streams"])
    parser.add_argument("--seconds", type=float, default=0.01, help="for each shape")
    options = parser.parse_args()
    if options.only in (None, "streams"):
        for batch in (1, 8, 64):
            compare_stream(batch, options.weft)
    for line in (line for width in options.widths for line in lines(width)):
        if options.only in (None, "generating" if line.generates else "encoding"):
            sweep(line, options.weft, options.seconds)


if __name__ == "__main__":
    main()
