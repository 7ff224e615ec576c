"""The Llama family's arithmetic in plain torch, for any device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from audition.serving.engine.batch import Batch, rectangles
from audition.serving.engine.linear import linear
from audition.serving.engine.llama import Llama, Memory
from audition.serving.engine.segments import Segment
from audition.serving.engine.shape import Shape
from audition.serving.engine.weights import Matrix, Weights
from audition.serving.hardware import fastest_float


class PlainLlama:
    def __init__(self, shape: Shape, weights: Weights, pages: int) -> None:
        device = weights.device
        self._shape, self._device = shape, device
        self._dtype = torch.promote_types(weights.cache_dtype, fastest_float(device))
        self.cache = torch.empty(shape.cache_size(pages), dtype=weights.cache_dtype, device=device)
        self._llama = Llama(shape, weights, self.cache, _Products(device, shape.norm_epsilon))

    def clear(self, page: int) -> None:
        self.cache[:, :, page] = 0

    def forward(self, segments: list[Segment]) -> Tensor:
        return torch.cat([self._forward(part) for part in rectangles(segments)])

    def _forward(self, segments: list[Segment]) -> Tensor:
        batch = Batch.of(segments, self._device)
        masks = {window: self._mask(batch, window) for window in set(self._shape.windows)}
        tokens, positions, _, _ = batch.rows.unbind(-1)
        states = self._llama.states(tokens, positions, partial(self._attend, batch, masks))
        if not (outputs := sum(segment.outputs for segment in segments)):
            return states.new_empty(0, self._shape.vocabulary)
        return self._llama.logits(states[-outputs:])

    def _mask(self, batch: Batch, window: int) -> Tensor:
        visible = batch.visible(window)[:, None, :, None].expand(-1, -1, -1, self._shape.group, -1)
        return torch.where(visible.flatten(2, 3), 0, -torch.inf).to(self._dtype)

    def _attend(
        self, batch: Batch, masks: dict[int, Tensor], qkv: Tensor, turn: Tensor, memory: Memory
    ) -> Tensor:
        shape, cache = self._shape, memory.cache
        heads = [shape.heads, shape.kv_heads, shape.kv_heads]
        q, k, v = qkv.view(len(qkv), -1, shape.head_dim).split(heads, 1)
        if memory.head_norms is not None:
            q = _normalized(q, memory.head_norms[0], shape.norm_epsilon)
            k = _normalized(k, memory.head_norms[1], shape.norm_epsilon)
        slots = batch.rows[:, -1]
        cache.flatten(1, 2).index_copy_(1, slots, torch.stack([_rotated(k, turn), v]).to(cache))
        return _mix(_rotated(q, turn).to(self._dtype), cache, batch, masks[memory.window]).float()


@dataclass
class _Products:
    device: str
    epsilon: float

    def normalized(self, gain: Tensor, matrix: Matrix) -> Callable[[Tensor], Tensor]:
        product = linear(matrix, self.device)
        return lambda x: product(_normalized(x, gain, self.epsilon))

    def gated(self, gain: Tensor, matrix: Matrix) -> Callable[[Tensor], Tensor]:
        product = self.normalized(gain, matrix)
        return lambda x: _gate(*product(x).chunk(2, -1))

    def added(self, matrix: Matrix) -> Callable[[Tensor, Tensor], Tensor]:
        product = linear(matrix, self.device)
        return lambda x, y: x + product(y)


def _mix(q: Tensor, cache: Tensor, batch: Batch, mask: Tensor) -> Tensor:
    """All of a request's candidates, and the heads that share a key, are queries on one copy."""
    segments, kv_heads = len(batch.grid), cache.shape[-2]
    pages = cache.index_select(1, batch.pages[..., 0].flatten()).to(q.dtype)
    k, v = pages.view(2, segments, -1, *cache.shape[-2:]).transpose(2, 3)
    q = q[batch.grid].unflatten(2, (kv_heads, -1)).transpose(1, 2)  # [segment, kv, row, group, d]
    mixed = functional.scaled_dot_product_attention(q.flatten(2, 3), k, v, mask)
    return mixed.reshape(q.shape).transpose(1, 2).flatten(2).flatten(0, 1)[batch.places]


def _rotated(x: Tensor, turn: Tensor) -> Tensor:
    """Rotary positions: a head's two halves are the real and imaginary parts of what turns."""
    turned = torch.complex(*x.chunk(2, -1)) * turn[:, None]
    return torch.cat([turned.real, turned.imag], -1)


def _gate(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate) * up


def _normalized(x: Tensor, gain: Tensor, epsilon: float) -> Tensor:
    return functional.rms_norm(x, gain.shape, gain, epsilon)
