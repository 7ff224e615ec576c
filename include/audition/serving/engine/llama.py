"""Llama, Mistral, Qwen2 and Qwen3: one definition, whoever does the arithmetic."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from audition.serving.engine.shape import Shape
from audition.serving.engine.weights import Matrix, Weights


class Products(Protocol):
    """The three ways in which a matrix is used. `x` is the residual stream, in float32."""

    def normalized(self, gain: Tensor, matrix: Matrix) -> Callable[[Tensor], Tensor]:
        """x -> matrix(rms_norm(x)), in float32"""

    def gated(self, gain: Tensor, matrix: Matrix) -> Callable[[Tensor], Tensor]:
        """x -> silu(gate) * up, which are the two halves of matrix(rms_norm(x))"""

    def added(self, matrix: Matrix) -> Callable[[Tensor, Tensor], Tensor]:
        """x, y -> x + matrix(y), perhaps in place"""


class Layer(NamedTuple):
    qkv: Callable[[Tensor], Tensor]
    out: Callable[[Tensor, Tensor], Tensor]
    gate_up: Callable[[Tensor], Tensor]
    down: Callable[[Tensor, Tensor], Tensor]


class Memory(NamedTuple):
    """What one layer's attention works with."""

    cache: Tensor
    """[keys and values, pages, tokens, kv_heads, head_dim]"""
    window: int
    head_norms: Tensor | None
    """[queries and keys, head_dim]"""


Attend = Callable[[Tensor, Tensor, Memory], Tensor]
"""qkv, turn -> the heads' outputs. It also stores the new keys and values."""


class Llama:
    def __init__(self, shape: Shape, weights: Weights, cache: Tensor, products: Products) -> None:
        self._shape, self._embedding = shape, weights.embedding
        self.logits = products.normalized(weights.final_norm, weights.head())
        self._frequencies = shape.rope_frequencies.to(weights.device)
        self._layers: list[tuple[Layer, Memory]] = []
        for index, window in enumerate(shape.windows):
            read = weights.layer(index)
            layer = Layer(
                products.normalized(read.attention_norm, read.qkv),
                products.added(read.out),
                products.gated(read.mlp_norm, read.gate_up),
                products.added(read.down),
            )
            norms = torch.stack(read.head_norms) if read.head_norms else None
            self._layers.append((layer, Memory(cache[index], window, norms)))

    def states(self, tokens: Tensor, positions: Tensor, attend: Attend) -> Tensor:
        """[rows, hidden], after the last layer."""
        angles = positions[:, None] * self._frequencies
        turn = torch.polar(torch.full_like(angles, self._shape.rope_scale), angles)
        x = self._embedding[tokens].float()
        for layer, memory in self._layers:
            x = layer.out(x, attend(layer.qkv(x), turn, memory))
            x = layer.down(x, layer.gate_up(x))
        return x
