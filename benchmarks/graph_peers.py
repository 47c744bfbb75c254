"""Times PyTorch Geometric on the workloads `gat` and `train-gat` of `weft bench`, on one CUDA GPU.

The graph and the features are on the GPU. Training reads batches that were sampled beforehand, as bipartite blocks, so
its time holds no sampling and no work on nodes that the loss does not need.
"""

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATConv

NODES, DEGREE, FEATURES, CLASSES = 232_965, 492, 602, 41
SHAPES = [(FEATURES, 128), (256, 128), (256, CLASSES)]
BATCH, FANOUTS = 2000, [10, 25, 50]


class Block(NamedTuple):
    """One layer's edges. Its targets are the first of the nodes that it reads."""

    edges: Tensor
    targets: int


def median_ms(call: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def edge_index(sources: Tensor) -> Tensor:
    """From a row of sources for each target."""
    return torch.stack([sources.flatten(), torch.arange(len(sources)).repeat_interleave(sources.shape[1])])


def sample(neighbors: Tensor) -> tuple[Tensor, list[Block]]:
    nodes = torch.randperm(len(neighbors))[:BATCH]
    blocks: list[Block] = []
    for fanout in reversed(FANOUTS):
        sources = neighbors[nodes[:, None], torch.rand(len(nodes), DEGREE).topk(fanout).indices]
        reached = sources.unique()
        nodes = torch.cat([nodes, reached[~torch.isin(reached, nodes)]])
        places = torch.empty(len(neighbors), dtype=torch.long).index_put_((nodes,), torch.arange(len(nodes)))
        blocks.insert(0, Block(edge_index(places[sources]), len(sources)))
    return nodes, blocks


def time_inference(neighbors: Tensor, features: Tensor) -> float:
    """Layer by layer, 10,000 nodes at a time."""
    layers = [GATConv(width, size, 2, concat=size != CLASSES, add_self_loops=False).eval() for width, size in SHAPES]
    batches = [edge_index(part) for part in neighbors.split(10_000)]

    @torch.no_grad()
    def run() -> None:
        x = features
        for layer in layers:
            x = torch.cat([layer((x, own), edges) for own, edges in zip(x.split(10_000), batches, strict=True)]).relu()

    return median_ms(run, 2)


def time_training(neighbors: Tensor, features: Tensor, dtype: torch.dtype) -> float:
    """Gathering the features, forward, backward, clipping and AdamW."""
    options = {"heads": 2, "negative_slope": 0.5, "dropout": 0.5, "add_self_loops": False}
    layers = nn.ModuleList(
        GATConv(width, size, concat=size != CLASSES, residual=width != FEATURES, **options) for width, size in SHAPES
    )
    optimizer = torch.optim.AdamW(layers.parameters(), fused=True)
    batches = itertools.cycle([sample(neighbors) for _ in range(3)])
    labels = torch.randint(CLASSES, (BATCH,))

    def step() -> None:
        nodes, blocks = next(batches)
        x = features[nodes]
        with torch.autocast("cuda", dtype, enabled=dtype != torch.float32):
            for layer, block in zip(layers, blocks, strict=True):
                if layer is not layers[0]:
                    x = F.dropout(x.relu(), 0.5)
                # Given a pair, GATConv projects the targets a second time, which costs more than a few spare rows.
                whole = 2 * block.targets > len(x)
                x = layer(x, block.edges)[: block.targets] if whole else layer((x, x[: block.targets]), block.edges)
            loss = F.cross_entropy(x, labels)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(layers.parameters(), 1)
        optimizer.step()

    return median_ms(step, 12)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=["gat", "train-gat"])
    workloads = parser.parse_args().workloads
    torch.set_default_device("cuda")
    neighbors, features = torch.randint(NODES, (NODES, DEGREE)), torch.randn(NODES, FEATURES)

    def report(workload: str, dtype: str, milliseconds: float) -> None:
        print(json.dumps({"workload": workload, "dtype": dtype, "ms": round(milliseconds, 2)}), flush=True)

    if "gat" in workloads:
        report("gat", "f32", time_inference(neighbors, features))
    if "train-gat" in workloads:
        report("train-gat", "f32", time_training(neighbors, features, torch.float32))
        report("train-gat", "bf16", time_training(neighbors, features, torch.bfloat16))


if __name__ == "__main__":
    main()
