"""Working through a tensor in pieces."""

import math
from collections.abc import Iterable, Sequence

from torch import Tensor

# On a CPU, few enough for each step to find them in the core's own cache.
CHUNK_VALUES = {"cpu": 2**18, "cuda": 2**26}


def chunks(tensor: Tensor) -> list[Tensor]:
    """Runs of whole rows."""
    rows = max(1, CHUNK_VALUES[tensor.device.type] // math.prod(tensor.shape[1:]))
    return [tensor[start : start + rows] for start in range(0, len(tensor), rows)]


def joined(pieces: Iterable[Sequence[Tensor]], length: int) -> list[Tensor]:
    """Tensors of `length` rows in host memory. Each piece is the next few rows of every one.

    Unlike `torch.cat`, it lets each piece go as it comes.
    """
    wholes: list[Tensor] = []
    start = 0
    for parts in pieces:
        wholes = wholes or [p.new_empty(length, *p.shape[1:], device="cpu") for p in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[start : start + len(part)] = part
        start += len(parts[0])
    return wholes
