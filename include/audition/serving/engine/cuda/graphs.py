"""CUDA graphs for decoding, where launching the kernels would take longer than running them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from audition.serving.engine.cuda.step import Size, Step

LEAST_TILE_PAGES = 256


class Recording(NamedTuple):
    graph: "torch.cuda.CUDAGraph"
    table: Tensor
    states: Tensor


class Graphs:
    """A graph has fixed shapes, so sizes are rounded up. Recording one costs about two steps."""

    def __init__(self, states: Callable[[Tensor, Size], Tensor]) -> None:
        self._states = states
        self._memory, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        self._recordings: dict[Size, Recording] = {}

    def replay(self, step: Step) -> Tensor:
        """The states, which the next replay may overwrite."""
        size = rounded_up(step.size)
        if size not in self._recordings:
            self._recordings[size] = self._record(size)
        recording, table = self._recordings[size], step.table(size)
        recording.table[: len(table)].copy_(table, non_blocking=True)
        recording.graph.replay()
        return recording.states[: len(step.rows)]

    def _record(self, size: Size) -> Recording:
        graph = torch.cuda.CUDAGraph()
        table = torch.empty(sum(size), 4, dtype=torch.int32, device="cuda")
        with torch.cuda.stream(self._stream):
            # The reward model uses the device from another thread meanwhile.
            graph.capture_begin(self._memory, capture_error_mode="thread_local")
            try:
                return Recording(graph, table, self._states(table, size))
            finally:
                graph.capture_end()


def rounded_up(size: Size) -> Size:
    rows = max(next_power_of_2(size.rows), 16) if size.rows < 128 else cdiv(size.rows, 128) * 128
    tiles = next_power_of_2(size.tiles)
    return Size(rows, tiles, next_power_of_2(max(size.pages, tiles * LEAST_TILE_PAGES)))
