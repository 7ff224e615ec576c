"""The kernels as a paged model."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor
from triton import next_power_of_2

from audition.serving.engine.cuda.attention import attend, merge
from audition.serving.engine.cuda.card import Card
from audition.serving.engine.cuda.graphs import Graphs
from audition.serving.engine.cuda.products import TritonProducts
from audition.serving.engine.cuda.rotary import turn_and_store
from audition.serving.engine.cuda.step import QUERIES, Size, Step
from audition.serving.engine.cuda.tiles import ROW_TIERS
from audition.serving.engine.llama import Llama, Memory
from audition.serving.engine.segments import Segment
from audition.serving.engine.shape import Shape
from audition.serving.engine.weights import Weights

MOST_SPLITS = 16
ATTENTION = {"num_warps": 4, "num_stages": 4}
WAVES = [2]


class TritonLlama:
    def __init__(self, shape: Shape, weights: Weights, pages: int, card: Card) -> None:
        self._shape, self._card = shape, card
        cache = torch.empty(shape.cache_size(pages), dtype=torch.bfloat16, device=card.device)
        self._llama = Llama(shape, weights, cache, TritonProducts(card, shape.norm_epsilon))
        self._graphs = Graphs(self._states)

    def compile(self) -> None:
        """Every kernel that a step can need, so that no request waits for one."""

        def rehearse(rows: int) -> None:
            self._llama.logits(self._run(Step([], [], [], []), Size(rows, tiles=1, pages=1)))

        with ThreadPoolExecutor(len(ROW_TIERS)) as pool:
            list(pool.map(rehearse, ROW_TIERS))

    def clear(self, page: int) -> None:
        """The kernels never read a slot that has not been written."""

    def forward(self, segments: list[Segment]) -> Tensor:
        step = Step.of(segments, self._shape.group)
        if segments[-1].is_reply:
            return self._llama.logits(self._graphs.replay(step))
        states = self._run(step, step.size)
        if not step.outputs:
            return states.new_empty(0, self._shape.vocabulary)
        return self._llama.logits(states[step.outputs])

    def _run(self, step: Step, size: Size) -> Tensor:
        return self._states(step.table(size).to(self._card.device), size)

    def _states(self, table: Tensor, size: Size) -> Tensor:
        rows, tiles, pages = table.tensor_split([size.rows, size.rows + size.tiles])
        return self._llama.states(rows[:, 0], rows[:, 1], partial(self._attend, rows, tiles, pages))

    def _attend(
        self, rows: Tensor, tiles: Tensor, pages: Tensor, qkv: Tensor, turn: Tensor, memory: Memory
    ) -> Tensor:
        shape, launch = self._shape, self._card.launch
        heads, layout = len(rows) * shape.heads, (shape.kv_heads, shape.group, shape.head_dim)
        queries = qkv.new_empty(len(rows), shape.heads * shape.head_dim, dtype=torch.bfloat16)
        turn_and_store[len(rows), shape.kv_heads](
            qkv, torch.view_as_real(turn), memory.head_norms, rows, queries, *memory.cache,
            shape.norm_epsilon, *layout, next_power_of_2(shape.group + 2), num_warps=2, **launch,
        )
        splits = min(max(WAVES[0] * self._card.processors // (len(tiles) * shape.kv_heads), 1), MOST_SPLITS)
        merged = torch.empty_like(queries)
        mixes = merged if splits == 1 else merged.new_empty(heads, splits, shape.head_dim)
        weights = qkv.new_empty(heads, splits)
        attend[shape.kv_heads, len(tiles), splits](
            queries, *memory.cache, rows, tiles, pages, mixes, weights, memory.window,
            *layout, QUERIES, **ATTENTION, **launch,
        )
        if splits > 1:
            merge[heads,](mixes, weights, merged, splits, shape.head_dim, MOST_SPLITS, num_warps=1, **launch)
        return merged
