"""Graph networks from Python, against PyTorch Geometric's results in tests/data/graphs."""

from pathlib import Path

import numpy as np
import pytest
import torch
import weft
from safetensors.torch import load_file

GRAPHS = Path(__file__).resolve().parents[1] / "data" / "graphs"


@pytest.fixture
def model(device):
    return weft.Model.load(GRAPHS / "pyg", device=device, dtype="f32")


def test_scores_are_where_the_features_are(model, device):
    data, expected = np.load(GRAPHS / "small.npz"), load_file(GRAPHS / "pyg/expected.safetensors")["logits"]
    features = torch.from_numpy(data["x"]).to(device)
    graph = weft.Adjacency.from_edges(len(features), *torch.from_numpy(data["edge_index"]).to(device))
    logits = torch.from_dlpack(model.classify_nodes(graph.to(device), features, function_to_apply="none"))
    torch.testing.assert_close(logits, expected.to(device), atol=2e-5, rtol=0)
    scores = model.classify_nodes(weft.read_graph(GRAPHS / "small.npz", graph.nodes), data["x"])
    assert scores == pytest.approx(expected.softmax(-1).numpy(), abs=2e-5)


def test_a_step_on_all_neighbours_has_the_references_loss(model):
    data = np.load(GRAPHS / "small.npz")
    graph = weft.Adjacency.from_edges(len(data["x"]), *data["edge_index"])
    sampler = weft.NeighborSampler(graph, weft.pin(data["x"], model), [-1] * 3)
    batch = weft.Batch(subgraph=sampler.sample(range(0, graph.nodes, 2), 0), labels=data["y"][::2])
    loss = weft.Trainer(model).step(batch)
    assert loss == pytest.approx(load_file(GRAPHS / "pyg/expected.safetensors")["loss"].item(), rel=1e-4)
