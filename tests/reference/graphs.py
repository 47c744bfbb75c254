"""Writes tests/data/graphs: graph attention networks of PyTorch Geometric and DGL, what they compute, and graph files.

It needs what requirements.txt lists, and DGL: `pip install --no-deps dgl==1.1.3`.
"""

import json
from pathlib import Path
from typing import Any

import dgl
import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn
from torch_geometric.nn import GAT, GATConv
from torch_geometric.utils import from_scipy_sparse_matrix, stochastic_blockmodel_graph, to_undirected

FOLDER = Path(__file__).parent.parent / "data" / "graphs"
NODES, FEATURES, CLASSES = 60, 7, 5


class TwoKinds(nn.Module):
    """Named as PyG's examples are, with a projection of its own for the targets."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = GATConv((FEATURES, FEATURES), 3, heads=3, add_self_loops=False)
        self.conv2 = GATConv((9, 9), CLASSES, concat=False, add_self_loops=False)

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        return self.conv2(self.conv1(x, edges).relu(), edges)


class DglStack(nn.Module):
    """The second layer's residual is the identity, and the third's a linear layer."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            dgl.nn.GATConv(width, size, 2, negative_slope=0.5, residual=width == 16, allow_zero_in_degree=True)
            for width, size in ((FEATURES, 8), (16, 8), (16, CLASSES))
        )

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        graph = dgl.graph(tuple(edges), num_nodes=NODES)
        for layer in self.layers[:-1]:
            x = layer(graph, x).flatten(1).relu()
        return self.layers[-1](graph, x).mean(1)


def weft_name(name: str) -> str:
    names = {"conv1": "convs.0", "conv2": "convs.1", "layers": "convs", "lin_src": "lin", "res_fc.bias": "bias"}
    for old, new in (names | {"res_fc": "res", "fc": "lin", "attn_l": "att_src", "attn_r": "att_dst"}).items():
        name = name.replace(old, new)
    return name


def write_model(name: str, model: nn.Module, config: dict[str, Any], x: Tensor, edges: Tensor, y: Tensor) -> None:
    """The loss is over the even nodes."""
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.4)
    logits = model(x, edges)
    loss = F.cross_entropy(logits[::2], y[::2])
    loss.backward()
    folder = FOLDER / name
    folder.mkdir(parents=True, exist_ok=True)
    config = {"model_type": "gat", "in_channels": FEATURES, "num_labels": CLASSES} | config
    (folder / "config.json").write_text(json.dumps(config) + "\n")
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    gradients: dict[str, Any] = {weft_name(key): parameter.grad for key, parameter in model.named_parameters()}
    save_file({"logits": logits.detach(), "loss": loss.detach(), **gradients}, folder / "expected.safetensors")


def write_small() -> None:
    """Node 0 is a hub, the last five hear from nobody, and some edges are loops or repeats."""
    sources, targets = torch.randint(NODES, (260,)), torch.randint(NODES - 5, (260,))
    targets[:45] = 0
    sources[50:56] = targets[50:56]
    edges = torch.stack([sources, targets])
    x, y = torch.randn(NODES, FEATURES), torch.randint(CLASSES, (NODES,))
    even = np.arange(NODES) % 2 == 0
    np.savez_compressed(FOLDER / "small.npz", edge_index=edges, x=x, y=y, train_mask=even, val_mask=~even)

    sizes: dict[str, Any] = {"hidden_channels": 16, "num_layers": 3, "heads": 2}
    options = sizes | {"act": "elu", "residual": True}
    write_model("pyg", GAT(FEATURES, out_channels=CLASSES, **options), options, x, edges, y)
    options = {"hidden_channels": 9, "num_layers": 2, "heads": 3, "output_heads": 1, "add_self_loops": False}
    write_model("two-kinds", TwoKinds(), options, x, edges, y)
    options = sizes | {"model_type": "gat-dgl", "negative_slope": 0.5, "residual": True}
    write_model("dgl", DglStack(), options, x, edges, y)


def write_files() -> None:
    """One graph of five nodes and one matrix of features, in each form."""
    folder = FOLDER / "files"
    folder.mkdir(exist_ok=True)
    matrix = scipy.sparse.coo_matrix(([1, 1, 1, 2.5], ([0, 0, 3, 4], [1, 3, 1, 4])), shape=(5, 5))
    edges = from_scipy_sparse_matrix(matrix)[0]
    assert torch.equal(edges, torch.stack(dgl.from_scipy(matrix).edges()))
    for form in ("coo", "csr", "csc"):
        scipy.sparse.save_npz(folder / f"edges-{form}.npz", matrix.asformat(form), compressed=form != "csc")
    np.save(folder / "edges-rows.npy", edges.numpy())
    np.save(folder / "edges-columns.npy", edges.numpy().astype(np.uint16).T)
    np.save(folder / "edges-dense.npy", matrix.toarray())
    np.savez(folder / "edges-named.npz", src=edges[0].int(), dst=edges[1].int())
    np.savetxt(folder / "edges-savetxt.txt", edges.T, header="source target")

    features = np.array([[0, 0.5], [-1, 0], [0, 0], [2, 3], [0, 40000]])
    np.save(folder / "features-fortran.npy", np.asfortranarray(features))
    np.savez(folder / "features-half.npz", features.astype(np.float16))
    scipy.sparse.save_npz(folder / "features-sparse.npz", scipy.sparse.csr_array(features))
    np.save(folder / "objects.npy", np.array([{}]))
    expected = {"edges": edges.T.tolist(), "undirected": to_undirected(edges).T.tolist(), "features": features.tolist()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def planted_accuracy(x: Tensor, edges: Tensor, y: Tensor, train: Tensor, seed: int) -> float:
    torch.manual_seed(seed)
    model = GAT(x.shape[1], 16, 2, 4, heads=2, dropout=0.1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02, weight_decay=0)
    for _ in range(60):
        optimizer.zero_grad()
        F.cross_entropy(model(x, edges)[train], y[train]).backward()
        optimizer.step()
    return (model.eval()(x, edges).argmax(1) == y)[~train].float().mean().item()


def write_planted() -> None:
    """Four communities, whose features alone tell them apart badly."""
    y = torch.arange(4).repeat_interleave(250)
    edges = stochastic_blockmodel_graph([250] * 4, 0.004 + 0.022 * torch.eye(4))
    x = (torch.randn(1000, 8) + 0.7 * F.one_hot(y, 8)).half()
    train = torch.rand(1000) < 0.3
    np.savez_compressed(FOLDER / "planted.npz", edge_index=edges.short(), x=x, y=y, train_mask=train, val_mask=~train)
    no_edges = torch.zeros(2, 0, dtype=torch.long)
    accuracies = {
        "accuracies": [planted_accuracy(x.float(), edges, y, train, seed) for seed in range(5)],
        "without_edges": planted_accuracy(x.float(), no_edges, y, train, 0),
    }
    (FOLDER / "planted.json").write_text(json.dumps(accuracies) + "\n")


def main() -> None:
    torch.manual_seed(0)
    FOLDER.mkdir(exist_ok=True)
    write_small()
    write_files()
    write_planted()


if __name__ == "__main__":
    main()
