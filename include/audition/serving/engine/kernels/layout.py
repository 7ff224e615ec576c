"""What the kernels are given, and how it lies in memory. Weights have a first axis of layers."""

from math import prod
from typing import Annotated, Any, NamedTuple

import numpy as np

Array = Any
"""Annotated with its dtype and number of axes, from which the kernels' signature is made."""
Cache = Annotated[Array, np.int32, 5]

LANES = 32
TILE_ROWS = 8
BF16, INT8, INT4 = range(3)


class Packed(NamedTuple):
    """A matrix, in panels of 32 of its outputs."""

    kind: int
    panels: Annotated[Array, np.int32, 4]
    """[layers, panels, words, 32]. int8 and int4 are stored unsigned."""
    scales: Annotated[Array, np.float32, 4]
    """[layers, panels, groups, 32]"""
    bias: Annotated[Array, np.float32, 3]
    """[layers, panels, 32]"""
    inputs: int
    input_group: int
    """How many inputs share a scale when they are made int8."""


class Network(NamedTuple):
    qkv: Packed
    out: Packed
    gate_up: Packed
    """Panels of the gate and of the up projection alternate."""
    down: Packed
    head: Packed
    norms: Annotated[Array, np.float32, 3]
    """[layers + 1, 2, hidden]: before attention and before the MLP; last, before the head."""
    head_norms: Annotated[Array, np.float32, 3]
    """[layers, 2, head_dim] for queries and keys, or [layers, 0, head_dim]."""
    windows: Annotated[Array, np.int64, 1]
    heads: int
    kv_heads: int
    epsilon: float


class Step(NamedTuple):
    rows: Annotated[Array, np.int64, 2]
    """[rows, the fields of Row]"""
    pages: Annotated[Array, np.int64, 2]
    """[pages, the fields of Page], of one segment after another."""
    tiles: Annotated[Array, np.int64, 2]
    """[tiles, 4]: first query, end of the queries, first page, end of the pages."""
    outputs: Annotated[Array, np.int64, 1]
    """The rows that need logits."""
    turns: Annotated[Array, np.float32, 3]
    """[rows, 2, head_dim / 2]: cosines and sines."""
    x: Annotated[Array, np.float32, 2]
    """[rows, hidden]: the residual stream."""
    logits: Annotated[Array, np.float32, 2]


class Operand(NamedTuple):
    """Rows made ready to multiply."""

    words: Annotated[Array, np.int32, 2]
    scales: Annotated[Array, np.float32, 3]
    """[tiles, groups, 8]"""
    excess: Annotated[Array, np.float32, 1]
    """[rows]: what their sums gain from the 128 that makes the weights unsigned."""


class Scratch(NamedTuple):
    """Shared by the team, and overwritten by each layer."""

    operand: Operand
    wide: Annotated[Array, np.float32, 2]
    """[rows, enough]: the result of one phase, for the next."""
    queries: Annotated[Array, np.int32, 3]
    """bfloat16 pairs [kv_heads, rows * heads that share one, head_dim / 2]"""


class Desk(NamedTuple):
    """One thread's own scratch."""

    pages: Annotated[Array, np.int64, 1]
    """The pages that the tile in hand can see."""
    scores: Annotated[Array, np.float32, 3]
    """[pages, 8, 32]"""
    peaks: Annotated[Array, np.float32, 2]
    """[8, 32]: the greatest scores so far."""
    weights: Annotated[Array, np.int32, 3]
    """bfloat16 pairs [pages, 8, 16]"""
    sums: Annotated[Array, np.float32, 1]
    """[8]"""
    panel: Annotated[Array, np.int32, 2]
    """An int4 panel, widened to bfloat16."""


def aligned(dtype: type, *shape: int) -> Array:
    """Starts on a cache line. It takes memory only as it is written, in huge pages on Linux."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)
