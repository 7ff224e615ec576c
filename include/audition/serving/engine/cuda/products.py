"""The launches that multiply by a matrix."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2
from triton.tools.tensor_descriptor import TensorDescriptor

from audition.serving.engine.cuda.card import Card
from audition.serving.engine.cuda.matmul import multiply
from audition.serving.engine.cuda.operand import prepare
from audition.serving.engine.cuda.packing import Packed
from audition.serving.engine.cuda.tiles import tier_of, tile_for
from audition.serving.engine.weights import Matrix

MOST_SPLIT_TILES = 2**16
DESCRIBED_ROWS = 128
"""Tiles this tall load faster through the copy engine, by about a tenth."""


class TritonProducts:
    def __init__(self, card: Card, epsilon: float) -> None:
        self._card, self._epsilon = card, epsilon
        self._arrivals = torch.zeros(MOST_SPLIT_TILES, dtype=torch.int32, device=card.device)

    def normalized(self, gain: Tensor, matrix: Matrix) -> Callable[[Tensor], Tensor]:
        packed = Packed.of(matrix)
        return lambda x: self._multiply(x, gain, packed, x.new_empty(len(x), packed.outputs), "set")

    def gated(self, gain: Tensor, matrix: Matrix) -> Callable[[Tensor], Tensor]:
        packed = Packed.of(matrix, halves=2)

        def product(x: Tensor) -> Tensor:
            neurons = x.new_empty(len(x), packed.outputs // 2, dtype=torch.bfloat16)
            return self._multiply(x, gain, packed, neurons, "gate")

        return product

    def added(self, matrix: Matrix) -> Callable[[Tensor, Tensor], Tensor]:
        packed = Packed.of(matrix)
        return lambda x, y: self._multiply(y, None, packed, x, "add")

    def _multiply(
        self,
        x: Tensor,
        gain: Tensor | None,
        matrix: Packed,
        result: Tensor,
        ending: Literal["set", "gate", "add"],
    ) -> Tensor:
        operand, row_scales = self._prepare(x, gain, matrix)
        slabs, bits = matrix.slabs, 4 if matrix.group_size else 8 * matrix.slabs.element_size()
        tile = tile_for(tier_of(len(x)), matrix.outputs, matrix.inputs, bits, self._card)
        grid = cdiv(len(x), tile.ROWS), cdiv(matrix.outputs, tile.COLUMNS), tile.SPLITS
        partials = None
        if tile.SPLITS > 1:
            partials = x.new_empty(*grid, tile.ROWS, tile.COLUMNS, dtype=torch.float32)
        operand_tiles = weight_tiles = None
        if self._card.is_hopper and tile.ROWS >= DESCRIBED_ROWS and not matrix.group_size:
            operand_tiles = TensorDescriptor.from_tensor(operand, [tile.ROWS, tile.DEPTH])
            lines = slabs.flatten(0, 1)
            weight_tiles = TensorDescriptor.from_tensor(lines, [tile.COLUMNS, tile.DEPTH])
        multiply[grid](
            operand,
            operand_tiles,
            row_scales,
            slabs,
            weight_tiles,
            matrix.scales,
            matrix.bias,
            result,
            partials,
            self._arrivals,
            len(x),
            OUTPUTS=matrix.outputs,
            INPUTS=matrix.inputs,
            SLAB=tuple(slabs.shape[1:]),
            GROUP=matrix.group_size,
            ENDING=ending,
            **tile._asdict(),
            **self._card.launch,
        )
        return result

    def _prepare(
        self, x: Tensor, gain: Tensor | None, matrix: Packed
    ) -> tuple[Tensor, Tensor | None]:
        is_8_bit = matrix.slabs.element_size() == 1
        if gain is None and not is_8_bit:
            return x, None
        operand = torch.empty_like(x, dtype=matrix.slabs.dtype if is_8_bit else torch.bfloat16)
        row_scales = x.new_empty(len(x), dtype=torch.float32) if is_8_bit else None
        block = next_power_of_2(matrix.inputs)
        options = {"num_warps": min(max(block // 512, 1), 32), **self._card.launch}
        prepare[len(x),](
            x, gain, operand, row_scales, self._epsilon, matrix.inputs, block, **options
        )
        return operand, row_scales
