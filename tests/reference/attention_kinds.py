"""Writes tests/data/kinds: outputs and gradients of pytorch-fast-transformers 0.4.0 and of pytorch-crf 0.7.2.

The first compiles its kernels: `pip install --no-build-isolation pytorch-fast-transformers pytorch-crf`.
Tensors are packed as Weft has them. The gradients are those of the sum of `out * blend`.

One thing is changed. The library's improved form spreads the weight of a cluster's best keys to its members outside
autograd, so its gradients of queries and keys are not those of its output. Here that goes through the differentiable
broadcast that it uses for the values.
"""

from pathlib import Path
from typing import Any
from unittest import mock

import torch
from fast_transformers import attention
from fast_transformers.attention import clustered_attention, improved_clustered_attention
from fast_transformers.attention.causal_linear_attention import CausalLinearAttention
from fast_transformers.attention.conditional_full_attention import ConditionalFullAttention
from fast_transformers.clustering.hamming import cluster
from fast_transformers.masking import FullMask, LengthMask, TriangularCausalMask
from safetensors.torch import save_file
from torchcrf import CRF

OUT = Path(__file__).resolve().parents[1] / "data" / "kinds"
LENGTHS, HEADS, SIZE = [70, 9, 33], 2, 8
CLUSTERS, TOP_K, LENGTH_LIMIT = 6, 12, 33
LABELS, CRF_LENGTHS = 5, [12, 1, 40]

Tensors = dict[str, torch.Tensor]


def attend(layer: Any, operands: list[torch.Tensor], blend: torch.Tensor, causal: bool) -> Tensors:
    """Runs a sequence at a time, and records the clusters that the layer finds."""
    outputs: list[torch.Tensor] = []
    assignments: list[torch.Tensor] = []

    def recording(*arguments: Any, **options: Any) -> Any:
        found = cluster(*arguments, **options)
        assignments[-1] = found[0][0].T.clone()
        return found

    def broadcast(values: torch.Tensor, groups: torch.Tensor, counts: torch.Tensor, _ones: torch.Tensor) -> Any:
        return clustered_attention._BroadcastValues.apply(
            values, groups, counts, torch.tensor([groups.shape[-1]]).int()
        )

    leaves = [operand.clone().requires_grad_() for operand in operands]
    for parts in zip(*(leaf.split(LENGTHS) for leaf in leaves), strict=True):
        length = len(parts[0])
        mask, lengths = TriangularCausalMask(length) if causal else FullMask(length), LengthMask(torch.tensor([length]))
        assignments.append(torch.zeros(length, HEADS, dtype=torch.int32))
        with (
            mock.patch.object(clustered_attention, "cluster", recording),
            mock.patch.object(improved_clustered_attention, "cluster", recording),
            mock.patch.object(improved_clustered_attention, "clustered_broadcast", broadcast),
        ):
            outputs.append(layer(*(part.view(1, length, HEADS, SIZE) for part in parts), mask, lengths, lengths))
    out = torch.cat(outputs, 1).reshape(blend.shape)
    of_queries, of_keys, of_values = torch.autograd.grad(out, leaves, blend)
    gradients = {"of_queries": of_queries, "of_keys": of_keys, "of_values": of_values}
    return {"out": out.detach(), "clusters": torch.cat(assignments), **gradients}


def attention_cases() -> Tensors:
    queries, keys, values, blend = (torch.randn(sum(LENGTHS), HEADS * SIZE) for _ in range(4))
    layers = {
        "clustered": clustered_attention.ClusteredAttention(CLUSTERS, attention_dropout=0),
        "improved": improved_clustered_attention.ImprovedClusteredAttention(CLUSTERS, topk=TOP_K, attention_dropout=0),
        "linear": attention.LinearAttention(SIZE),
        "causal_linear": CausalLinearAttention(SIZE),
        "conditional": ConditionalFullAttention(attention.LinearAttention(SIZE), LENGTH_LIMIT, attention_dropout=0),
    }
    tensors = {
        "queries": queries,
        "keys": keys,
        "values": values,
        "blend": blend,
        "lengths": torch.tensor(LENGTHS).int(),
    }
    for name, layer in layers.items():
        found = attend(layer, [queries, keys, values], blend, causal=name == "causal_linear")
        tensors |= {f"{name}.{key}": value for key, value in found.items()}
    # An empty cluster makes that library divide by zero.
    assert all(tensor.isfinite().all() for tensor in tensors.values())
    return tensors


def crf_case() -> Tensors:
    crf = CRF(LABELS, batch_first=True)
    for parameter in crf.parameters():
        torch.nn.init.normal_(parameter)
    crf.double()  # In float32 its own sums would be the larger error.
    mask = torch.arange(max(CRF_LENGTHS)) < torch.tensor(CRF_LENGTHS)[:, None]
    logits, labels = torch.randn(*mask.shape, LABELS).double().requires_grad_(), torch.randint(LABELS, mask.shape)
    loss, blend = -crf(logits, labels, mask, reduction="none"), torch.randn(len(mask))
    loss.backward(blend.double())
    assert logits.grad is not None
    return {
        "lengths": torch.tensor(CRF_LENGTHS).int(),
        "logits": logits.detach()[mask],
        "labels": labels[mask].int(),
        "path": torch.tensor([label for path in crf.decode(logits, mask) for label in path]).int(),
        "loss": loss.detach(),
        "blend": blend,
        "of_logits": logits.grad[mask],
        **crf.state_dict(),
        **{f"of_{name}": parameter.grad for name, parameter in crf.named_parameters()},
    }


if __name__ == "__main__":
    OUT.mkdir(exist_ok=True)
    for file, make in {"attention": attention_cases, "crf": crf_case}.items():
        torch.manual_seed(0)
        tensors = {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in make().items()}
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, OUT / f"{file}.safetensors")
