"""Matrices on the GPU, and the launches that multiply by them."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2
from triton.tools.tensor_descriptor import TensorDescriptor

from audition.checkpoints.compressed import Quantized
from audition.serving.engine.cuda.card import Card
from audition.serving.engine.cuda.matmul import multiply
from audition.serving.engine.cuda.operand import prepare
from audition.serving.engine.cuda.tiles import tile_for
from audition.serving.engine.weights import Matrix

MOST_SPLIT_TILES = 2**16


class _Held(NamedTuple):
    outputs: int
    inputs: int
    weight: Tensor
    """[outputs, inputs]; for int4, [groups * outputs, half a group]."""
    scales: Tensor | None
    """[outputs]; for int4, [groups, outputs]."""
    group: int | None
    bias: Tensor | None


class TritonProducts:
    def __init__(self, card: Card, epsilon: float) -> None:
        self._card, self._epsilon = card, epsilon
        self._arrivals = torch.zeros(MOST_SPLIT_TILES, dtype=torch.int32, device=card.device)

    def normalized(self, gain: Tensor, matrix: Matrix) -> Callable[[Tensor], Tensor]:
        gain, held = gain.to(self._card.device), self._hold(matrix)
        return lambda x: self._multiply(x, gain, held, x.new_empty(len(x), held.outputs), "store")

    def gated(self, gain: Tensor, matrix: Matrix) -> Callable[[Tensor], Tensor]:
        gain, held = gain.to(self._card.device), self._hold(matrix, halves=2)

        def product(x: Tensor) -> Tensor:
            neurons = x.new_empty(len(x), held.outputs // 2, dtype=torch.bfloat16)
            return self._multiply(x, gain, held, neurons, "gate")

        return product

    def added(self, matrix: Matrix) -> Callable[[Tensor, Tensor], Tensor]:
        held = self._hold(matrix)
        return lambda x, y: self._multiply(y, None, held, x, "add")

    def _hold(self, matrix: Matrix, halves: int = 1) -> _Held:
        """With two halves, each row of the first is followed by its partner in the second."""

        def moved(rows: Tensor) -> Tensor:
            return rows.to(self._card.device).unflatten(0, (halves, -1)).transpose(0, 1).flatten(0, 1)

        weight, (outputs, inputs) = matrix.weight, matrix.weight.shape
        bias = None if matrix.bias is None else moved(matrix.bias)
        if not isinstance(weight, Quantized):
            return _Held(outputs, inputs, moved(weight).bfloat16(), None, None, bias)
        weight = Quantized(weight.scheme, moved(weight.stored), moved(weight.scales))
        if not (group := weight.scheme.group_size):
            return _Held(outputs, inputs, weight.stored, weight.scales.float(), None, bias)
        # A byte pairs a value with the one half a group on, so that each half unpacks in order.
        a, b, c, d = (weight.values + 8).view(outputs, -1, 4, group // 4).short().unbind(2)
        pairs = (a | b << 4 | c << 8 | d << 12).transpose(0, 1).contiguous().flatten(0, 1).view(torch.int32)
        return _Held(outputs, inputs, pairs, weight.scales.bfloat16().T.contiguous(), group, bias)

    def _multiply(
        self,
        x: Tensor,
        gain: Tensor | None,
        held: _Held,
        result: Tensor,
        ending: Literal["store", "gate", "add"],
    ) -> Tensor:
        operand, steps = self._prepare(x, gain, held)
        tile = tile_for(len(x), held.outputs, held.inputs, operand.element_size(), held.group, self._card)
        grid = cdiv(len(x), tile.ROWS), cdiv(held.outputs, tile.COLUMNS), tile.SPLITS
        partials = None
        if tile.SPLITS > 1:
            partials = x.new_empty(*grid, tile.ROWS, tile.COLUMNS, dtype=torch.float32)
        weight = held.weight
        if tile.TMA:
            depth = tile.DEPTH // 4 if held.group else tile.DEPTH
            operand = TensorDescriptor.from_tensor(operand, [tile.ROWS, depth])
            weight = TensorDescriptor.from_tensor(weight, [tile.COLUMNS, depth // 2 if held.group else depth])
        launch = self._card.launch | {"OVERLAP": self._card.overlaps and self._card.matmul_overlaps}
        self.last = multiply[grid](
            operand, steps, weight, held.scales, held.bias, result, partials, self._arrivals, held.weight,
            len(x), held.outputs, held.inputs, held.group, ending, **tile._asdict(), **launch,
        )
        return result

    def _prepare(self, x: Tensor, gain: Tensor | None, held: _Held) -> tuple[Tensor, Tensor | None]:
        is_8_bit = held.scales is not None and not held.group
        if gain is None and not is_8_bit:
            return x, None
        operand = torch.empty_like(x, dtype=held.weight.dtype if is_8_bit else torch.bfloat16)
        steps = x.new_empty(len(x), dtype=torch.float32) if is_8_bit else None
        block = next_power_of_2(held.inputs)
        warps = min(max(block // 512, 1), 32)
        prepare[len(x),](
            x, gain, operand, steps, self._epsilon, held.inputs, block, num_warps=warps, **self._card.launch
        )
        return operand, steps
