"""Plain PyTorch models in the public models' shapes. Under torch.compile they are faster than transformers' own."""

from dataclasses import dataclass
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention.varlen import varlen_attn


class Block(nn.Module):
    def __init__(self, width: int, heads: int, norm_first: bool) -> None:
        super().__init__()
        self.heads, self.norm_first = heads, norm_first
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def attend(self, x: Tensor, packing: tuple[Tensor, int] | None) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).unbind(-3)
        if packing:
            offsets, longest = packing
            return self.out(cast(Tensor, varlen_attn(q, k, v, offsets, offsets, longest, longest)).flatten(-2))
        heard = F.scaled_dot_product_attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2))
        return self.out(heard.transpose(1, 2).flatten(-2))

    def forward(self, x: Tensor, packing: tuple[Tensor, int] | None = None) -> Tensor:
        if self.norm_first:
            x = x + self.attend(self.norm1(x), packing)
            return x + self.mlp(self.norm2(x))
        x = self.norm1(x + self.attend(x, packing))
        return self.norm2(x + self.mlp(x))


class Bert(nn.Module):
    """With `packing`, the offsets and the longest length, its sequences lie end to end."""

    def __init__(self, width: int = 768, heads: int = 12, layers: int = 12) -> None:
        super().__init__()
        self.word, self.place, self.norm = nn.Embedding(30522, width), nn.Embedding(4096, width), nn.LayerNorm(width)
        self.layers = nn.ModuleList(Block(width, heads, False) for _ in range(layers))

    def forward(self, ids: Tensor, places: Tensor, packing: tuple[Tensor, int] | None = None) -> Tensor:
        x = self.norm(self.word(ids) + self.place(places))
        for layer in self.layers:
            x = layer(x, packing)
        return x


class Vit(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patch, self.place = nn.Linear(768, 768), nn.Parameter(torch.randn(197, 768))
        self.layers = nn.Sequential(*(Block(768, 12, True) for _ in range(12)))
        self.head = nn.Sequential(nn.LayerNorm(768), nn.Linear(768, 1000))

    def forward(self, pixels: Tensor) -> Tensor:
        patches = pixels.view(-1, 3, 14, 16, 14, 16).permute(0, 2, 4, 1, 3, 5).reshape(-1, 196, 768)
        return self.head(self.layers(F.pad(self.patch(patches), (0, 0, 1, 0)) + self.place)[:, 0])


@dataclass(frozen=True)
class Decoding:
    batch: int
    start: int  # Tokens in the cache before the first step.
    steps: int
    width: int
    heads: int
    layers: int
    vocabulary: int = 50257
    beams: int = 1
    source: int = 0  # Tokens that cross-attention reads.
    llama: bool = False  # With RMS norms, rotary positions, a gate, and a key head for every four.


class CachedLayer(nn.Module):
    keys: Tensor
    values: Tensor
    source: Tensor

    def __init__(self, shape: Decoding) -> None:
        super().__init__()
        self.shape, self.size = shape, shape.width // shape.heads
        self.key_heads = shape.heads // 4 if shape.llama else shape.heads
        width, bias, norm = shape.width, not shape.llama, nn.RMSNorm if shape.llama else nn.LayerNorm
        self.norm1, self.norm2 = norm(width), norm(width)
        self.qkv = nn.Linear(width, width + 2 * self.key_heads * self.size, bias)
        self.up = nn.Linear(width, (8 if shape.llama else 4) * width, bias)
        self.out, self.down = nn.Linear(width, width, bias), nn.Linear(4 * width, width, bias)
        cache = (shape.batch * shape.beams, self.key_heads, shape.start + shape.steps, self.size)
        self.keys, self.values = nn.Buffer(torch.randn(cache)), nn.Buffer(torch.randn(cache))
        if shape.source:
            self.source = nn.Buffer(torch.randn(2, shape.batch, shape.heads, shape.source, self.size))
            self.norm3, self.ask, self.answer = norm(width), nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, x: Tensor, place: Tensor, seen: Tensor, turn: Tensor) -> Tensor:
        rows, heads = len(x), self.shape.heads
        q, k, v = self.qkv(self.norm1(x)).view(rows, -1, 1, self.size).split([heads, self.key_heads, self.key_heads], 1)
        if self.shape.llama:
            q, k = (t * turn[0] + t.roll(self.size // 2, -1) * turn[1] for t in (q, k))
        self.keys[:, :, place], self.values[:, :, place] = k, v
        q = q.reshape(rows, self.key_heads, -1, self.size)
        x = x + self.out(F.scaled_dot_product_attention(q, self.keys, self.values, seen).reshape(rows, -1))
        if self.shape.source:  # The beams of a source share its keys and values.
            q = self.ask(self.norm3(x)).view(self.shape.batch, -1, heads, self.size).transpose(1, 2)
            heard = F.scaled_dot_product_attention(q, self.source[0], self.source[1])
            x = x + self.answer(heard.transpose(1, 2).reshape(rows, -1))
        inner = self.up(self.norm2(x))
        if self.shape.llama:
            gate, inner = inner.chunk(2, -1)
            return x + self.down(F.silu(gate) * inner)
        return x + self.down(F.gelu(inner, approximate="tanh"))


class CachedDecoder(nn.Module):
    """One step over a static cache, with the choice of the next token."""

    def __init__(self, shape: Decoding) -> None:
        super().__init__()
        self.shape, room = shape, shape.start + shape.steps
        self.word = nn.Embedding(-(-shape.vocabulary // 128) * 128, shape.width)
        self.where, self.norm = nn.Embedding(room, shape.width), nn.LayerNorm(shape.width)
        self.layers = nn.ModuleList(CachedLayer(shape) for _ in range(shape.layers))
        self.turns = nn.Buffer(torch.randn(room, 2, shape.width // shape.heads))
        self.ids = nn.Buffer(torch.zeros(shape.batch * shape.beams, dtype=torch.long))
        self.place = nn.Buffer(torch.zeros(1, dtype=torch.long))
        self.scores = nn.Buffer(torch.zeros(shape.batch, shape.beams))

    def forward(self) -> None:
        batch, beams = self.shape.batch, self.shape.beams
        x = self.word(self.ids) + (0 if self.shape.llama else self.where(self.place))
        seen = (torch.arange(len(self.turns), device=x.device) <= self.place).view(1, 1, 1, -1)
        for layer in self.layers:
            x = layer(x, self.place, seen, self.turns[self.place][0])
        logits = F.linear(self.norm(x), self.word.weight)
        self.place.add_(1)
        if beams == 1:
            self.ids.copy_(logits.argmax(-1))
            return
        scores, picks = (logits.float().log_softmax(-1) + self.scores.view(-1, 1)).view(batch, -1).topk(beams)
        self.scores.copy_(scores)
        self.ids.copy_((picks % logits.shape[-1]).flatten())
        parents = (picks // logits.shape[-1] + beams * torch.arange(batch, device=x.device)[:, None]).flatten()
        for name, cache in self.layers.named_buffers():
            if not name.endswith("source"):
                cache.copy_(cache[parents])
