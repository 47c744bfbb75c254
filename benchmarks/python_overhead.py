"""What Python adds to a call: the same calls from both languages, in turns, on models so tiny that they hide nothing.

PYTHONPATH=build/python python3 benchmarks/python_overhead.py
"""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import weft

HERE = Path(__file__).resolve().parent
BUILD, TINY = HERE.parent / "build", HERE.parent / "tests/data/tasks"
ROUNDS, CALLS = 7, 2000


def load(name: str) -> weft.Model:
    return weft.Model.load(TINY / name, device="cpu", threads=1)


def microseconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(CALLS):
        start = time.perf_counter_ns()
        call()
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times) / 1000


def main() -> None:
    bert, classifier, gpt = load("bert"), load("classifier"), load("gpt2")
    ids = np.array([[2, 9, 3]])
    trainer, batch = weft.Trainer(load("classifier")), weft.Batch(ids=[2, 9, 3], lengths=[3], labels=[1])
    calls: dict[str, Callable[[], object]] = {
        "embed": lambda: bert.embed(["the cat"]),
        "classify": lambda: classifier.classify(["the cat"], top_k=1)[0].labels[0].label,
        "generate": lambda: gpt.generate(["the cat"], max_new_tokens=1, temperature=0.7, top_k=5, seed=1)[0].text,
        "forward": lambda: bert.forward(input_ids=ids),
        "step": lambda: trainer.step(batch),
    }
    native, python = [], []
    with tempfile.TemporaryDirectory() as scratch:
        program = f"{scratch}/native"
        link = [f"-L{BUILD}/lib", "-lweft", f"-Wl,-rpath,{BUILD}/lib"]
        source = str(HERE / "python_overhead.cc")
        subprocess.run(["c++", "-std=c++20", "-O2", f"-I{BUILD}/include", source, "-o", program, *link], check=True)
        for _ in range(ROUNDS):
            native.append([float(line) for line in subprocess.check_output([program, TINY]).split()])
            python.append([microseconds(call) for call in calls.values()])

    print(f"{'us a call':10}{'C++':>8}{'Python':>8}{'added':>8}")
    for name, ours, wrapped in zip(calls, np.median(native, 0), np.median(python, 0), strict=True):
        print(f"{name:10}{ours:8.1f}{wrapped:8.1f}{wrapped - ours:8.1f}")


if __name__ == "__main__":
    main()
