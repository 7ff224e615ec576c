"""The kernels as a paged model."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from audition.serving.engine.kernels.forward import PHASES_PER_LAYER, forward
from audition.serving.engine.kernels.layout import (
    LANES,
    TILE_ROWS,
    Array,
    Desk,
    Operand,
    Scratch,
    Step,
    aligned,
)
from audition.serving.engine.kernels.packing import DOWN_GROUP, pack_network
from audition.serving.engine.kernels.team import form_team
from audition.serving.engine.pages import PAGE_TOKENS
from audition.serving.engine.segments import Segment
from audition.serving.engine.shape import Shape
from audition.serving.engine.tables import Tables
from audition.serving.engine.weights import Weights

assert PAGE_TOKENS == LANES, "a page of keys is one panel"

MOST_THREADS = 32


class FusedLlama:
    def __init__(self, shape: Shape, weights: Weights, pages: int) -> None:
        self._shape, self._embedding = shape, weights.embedding
        self._net = pack_network(shape, weights)
        # With an odd number of shelves, one head's pages fall in different sets of the CPU's cache.
        self._shelves = len(shape.windows) * shape.kv_heads
        self._cache = aligned(np.int32, pages, self._shelves | 1, 2, shape.head_dim // 2, LANES)
        threads = min(torch.get_num_threads(), MOST_THREADS)
        self._helpers = ThreadPoolExecutor(threads, "kernel")
        self._desks = [self._desk(pages) for _ in range(threads)]
        self._scratch = self._scratch_for(0)

    def clear(self, page: int) -> None:
        self._cache[page] = 0

    def adopt(self, page: int, held: Tensor) -> None:
        """Take over a page of the plain model's cache: [layers, 2, tokens, kv_heads, head_dim]."""
        keys, values = held.permute(1, 0, 3, 2, 4).flatten(1, 2)  # [shelves, tokens, head_dim]
        keys = keys.unflatten(2, (-1, 2)).transpose(1, 2)
        values = values.unflatten(2, (-1, LANES)).unflatten(1, (-1, 2)).permute(0, 3, 1, 4, 2)
        both = torch.stack([keys.flatten(1), values.flatten(1)], 1).view(torch.int32)
        self._cache[page, : self._shelves] = both.view(self._shelves, 2, -1, LANES)

    def forward(self, segments: list[Segment]) -> Tensor:
        step = self._step(segments)
        if len(step.rows) > len(self._scratch.wide):
            self._scratch = self._scratch_for(len(step.rows))
        team = form_team(len(self._desks), PHASES_PER_LAYER * (len(self._shape.windows) + 1))
        shared = (self._net, self._cache, step, self._scratch)
        leader, *helpers = zip(team, self._desks, strict=True)
        # Nobody waits for a helper: one that comes late finds every task taken, and returns.
        for helper in helpers:
            self._helpers.submit(partial(forward, *helper, *shared))
        forward(*leader, *shared)
        return torch.from_numpy(step.logits)[:, : self._shape.vocabulary]

    def _step(self, segments: list[Segment]) -> Step:
        shape = self._shape
        rows, tiles, pages, outputs = Tables.of(segments, shape.group, TILE_ROWS)
        table = _table(rows)
        angles = table[:, 1:2].astype(np.float32) * shape.rope_frequencies.numpy()
        return Step(
            table,
            _table(pages),
            _table(tiles),
            np.array(outputs, np.int64),
            np.stack([np.cos(angles), np.sin(angles)], 1) * np.float32(shape.rope_scale),
            self._embedding.index_select(0, torch.from_numpy(table[:, 0])).float().numpy(),
            aligned(np.float32, len(outputs), self._net.head.panels.shape[1] * LANES),
        )

    def _scratch_for(self, rows: int) -> Scratch:
        shape, tiles = self._shape, rows // TILE_ROWS + 2  # a tile may read past the last row
        rows = tiles * TILE_ROWS
        widest = max(shape.inner, shape.hidden, (shape.heads + 2 * shape.kv_heads) * shape.head_dim)
        queries = (rows + TILE_ROWS) * shape.group
        # A cache line more keeps the rows of a tile from evicting each other.
        operand = Operand(
            aligned(np.int32, rows, widest // 2 + 16),
            aligned(np.float32, tiles, widest // DOWN_GROUP + 1, TILE_ROWS),
            aligned(np.float32, rows),
        )
        return Scratch(
            operand,
            aligned(np.float32, rows, widest + 16),
            aligned(np.int32, shape.kv_heads, queries, shape.head_dim // 2),
        )

    def _desk(self, pages: int) -> Desk:
        longest = max(matrix.inputs for matrix in self._net[:4])
        return Desk(
            aligned(np.int64, pages),
            aligned(np.float32, pages, TILE_ROWS, LANES),
            aligned(np.float32, TILE_ROWS, LANES),
            aligned(np.int32, pages, TILE_ROWS, LANES // 2),
            aligned(np.float32, TILE_ROWS),
            aligned(np.int32, longest // 2, LANES),
        )


def _table(records: Sequence[tuple[int, ...]]) -> Array:
    return np.fromiter(chain.from_iterable(records), np.int64).reshape(len(records), -1)
