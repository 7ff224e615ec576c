"""The kernels as a paged model."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from audition.serving.engine.cuda.attending import Attention
from audition.serving.engine.cuda.card import Card
from audition.serving.engine.cuda.graphs import Graphs
from audition.serving.engine.cuda.products import TritonProducts
from audition.serving.engine.cuda.step import QUERIES, Size, Step
from audition.serving.engine.cuda.tiles import ROW_TIERS
from audition.serving.engine.llama import Llama
from audition.serving.engine.segments import Segment
from audition.serving.engine.shape import Shape
from audition.serving.engine.weights import Weights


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
        step = Step.of(segments, self._shape.group, QUERIES)
        if all(segment.is_reply for segment in segments):
            return self._llama.logits(self._graphs.replay(step))
        states = self._run(step, step.size)
        if not step.outputs:
            return states.new_empty(0, self._shape.vocabulary)
        return self._llama.logits(states[step.outputs])

    def _run(self, step: Step, size: Size) -> Tensor:
        return self._states(step.table(size).to(self._card.device), size)

    def _states(self, table: Tensor, size: Size) -> Tensor:
        rows, tiles, pages = table.tensor_split([size.rows, size.rows + size.tiles])
        attention = Attention(self._shape, self._card, rows, tiles, pages)
        return self._llama.states(rows[:, 0], rows[:, 1], attention)
