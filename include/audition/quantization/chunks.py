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


def moved(tensor: Tensor, device: str) -> Tensor:
    """To a GPU it goes through pinned memory, which several threads can fill at once."""
    if device == "cpu":
        return tensor
    target = tensor.new_empty(tensor.shape, device=device)
    pieces = chunks(target)
    for piece, rows in zip(pieces, tensor.split(len(pieces[0])), strict=True):
        piece.copy_(rows.pin_memory(), non_blocking=True)
    return target


def joined(pieces: Iterable[Sequence[Tensor]], length: int) -> list[Tensor]:
    """Tensors of `length` rows in host memory. Each piece is the next few rows of every one.

    Unlike `torch.cat`, it lets each piece go as it comes.
    """
    wholes: list[Tensor] = []
    start = 0
    for parts in pieces:
        wholes = wholes or [
            part.new_empty(length, *part.shape[1:], device="cpu", pin_memory=part.is_cuda)
            for part in parts
        ]
        for whole, part in zip(wholes, parts, strict=True):
            whole[start : start + len(part)] = part
        start += len(parts[0])
    return wholes
