"""A matrix as the GPU holds it: cut across its inputs into slabs, so that a tile is contiguous."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from audition.checkpoints.compressed import Quantized
from audition.serving.engine.weights import Matrix

SLAB_BYTES = 256
INT4_SLAB_VALUES = 128
WIDEST_TILE = 256


class Packed(NamedTuple):
    outputs: int
    inputs: int
    slabs: Tensor
    """[slabs, outputs, width]. Both axes are padded with zeros, so no tile needs a mask."""
    scales: Tensor | None
    """[groups, outputs]"""
    group_size: int | None
    bias: Tensor | None

    @classmethod
    def of(cls, matrix: Matrix, halves: int = 1) -> Self:
        """With two halves, each output of the first is followed by its partner in the second."""

        def arranged(rows: Tensor) -> Tensor:
            rows = rows.unflatten(0, (halves, -1)).transpose(0, 1).flatten(0, 1)
            return _padded(rows, 0, WIDEST_TILE)

        weight, (outputs, inputs) = matrix.weight, matrix.weight.shape
        bias = None if matrix.bias is None else arranged(matrix.bias)
        if not isinstance(weight, Quantized):
            return cls(outputs, inputs, _slabs(arranged(weight.bfloat16())), None, None, bias)
        weight = Quantized(weight.scheme, arranged(weight.stored), arranged(weight.scales))
        if not (group := weight.scheme.group_size):
            return cls(outputs, inputs, _slabs(weight.stored), weight.scales.float().T, None, bias)
        scales = _padded(weight.scales.bfloat16(), 1, INT4_SLAB_VALUES // group).T.contiguous()
        return cls(outputs, inputs, _int4_slabs(weight.values), scales, group, bias)


def _slabs(values: Tensor) -> Tensor:
    stored = _padded(values.view(torch.uint8), 1, SLAB_BYTES).view(len(values), -1, SLAB_BYTES)
    return stored.transpose(0, 1).contiguous().view(values.dtype)


def _int4_slabs(values: Tensor) -> Tensor:
    """Each 16 bits hold a value from every quarter of a slab, so a quarter unpacks in order."""
    unsigned = _padded(values + 8, 1, INT4_SLAB_VALUES).short()
    a, b, c, d = unsigned.view(len(values), -1, 4, INT4_SLAB_VALUES // 4).unbind(2)
    return (a | b << 4 | c << 8 | d << 12).transpose(0, 1).contiguous().view(torch.int32)


def _padded(tensor: Tensor, axis: int, multiple: int) -> Tensor:
    if not (spare := -tensor.shape[axis] % multiple):
        return tensor
    return functional.pad(tensor, (0, 0) * (tensor.ndim - 1 - axis) + (0, spare))
