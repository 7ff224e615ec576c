"""Orthogonal matrices that spread an outlier over all channels."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from audition.quantization.chunks import chunks

BLOCK = 64


class Rotation:
    """The Kronecker product of two small flat matrices, which is cheap to apply at any size."""

    def __init__(self, size: int, device: str, dtype: torch.dtype) -> None:
        block = math.gcd(size, BLOCK)
        seed = torch.Generator().manual_seed(size)
        self._within = _signed(_hadamard(block), seed).to(device, dtype)
        # Stored transposed, as it is used: a CPU takes nearly twice as long over a transposed view.
        self._across = _signed(_hartley(size // block), seed).T.contiguous().to(device, dtype)

    def columns(self, weight: Tensor) -> Tensor:
        """`weight @ Q`, for each run of `size` columns."""
        blocks = weight.to(self._within.dtype).reshape(-1, len(self._within)) @ self._within
        if len(self._across) > 1:
            runs = blocks.view(-1, len(self._across), len(self._within))
            blocks = _each(self._across, runs)
        return blocks.view(weight.shape)

    def rows(self, weight: Tensor) -> Iterator[Tensor]:
        """`Q.T @ weight`, for each run of `size` rows, some rows at a time."""
        block, width = len(self._within), weight.numel() // len(weight)
        runs = weight.to(self._within.dtype).reshape(-1, len(self._across), block * width)
        if len(self._across) > 1:
            runs = _each(self._across, runs)
        within = self._within.T.contiguous()
        for blocks in chunks(runs.view(-1, block, width)):
            yield _each(within, blocks).view(-1, *weight.shape[1:])


def _each(matrix: Tensor, batch: Tensor) -> Tensor:
    """`matrix @ batch`, without the transposed copy that torch makes for that."""
    return torch.bmm(matrix.expand(len(batch), -1, -1), batch)


def _hadamard(size: int) -> Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.cat([torch.cat([matrix, matrix], 1), torch.cat([matrix, -matrix], 1)])
    return matrix


def _hartley(size: int) -> Tensor:
    """Nearly as flat as a Hadamard matrix, and it exists for every size."""
    steps = torch.arange(size, dtype=torch.float64)
    angles = 2 * math.pi / size * torch.outer(steps, steps)
    return angles.cos() + angles.sin()


def _signed(matrix: Tensor, seed: torch.Generator) -> Tensor:
    """Orthonormal, with random signs so that a constant vector is spread too."""
    signs = 2 * torch.randint(2, (len(matrix), 1), generator=seed) - 1
    return signs * matrix / math.sqrt(len(matrix))
