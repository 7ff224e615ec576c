"""Runs a paged model: one prefill and one copy of the prompt for all of a request's candidates."""

from torch import Tensor

from audition.serving.engine.generation import Generation
from audition.serving.engine.pages import PAGE_TOKENS, Lease, PagePool, pages_for, pages_needed
from audition.serving.engine.segments import (
    SHARED,
    Page,
    PagedModel,
    Row,
    Segment,
    prompt_segment,
    spread,
)

MAX_CANDIDATES = 1024
"""In one step. Each has a row of logits, which sampling copies twice."""


class PagedRunner:
    def __init__(self, model: PagedModel, pool: PagePool, prefill_tokens: int) -> None:
        """A step reads at most `prefill_tokens` of prompts, so replies under way keep moving."""
        self._model, self._pool, self._prefill_tokens = model, pool, prefill_tokens
        self._leases: dict[Generation, Lease] = {}
        self._decoded: dict[Generation, Segment] = {}  # in the last step

    def can_hold(self, generation: Generation) -> bool:
        return _pages(generation) <= self._pool.capacity

    def admit(self, generation: Generation) -> bool:
        # Whoever would only queue for the next step waits outside, and may find its prefix there.
        unread = sum(len(each.prompt) - lease.known_tokens for each, lease in self._leases.items())
        candidates = sum(len(each.live) for each in [generation, *self._leases])
        if unread >= self._prefill_tokens or candidates > MAX_CANDIDATES:
            return False
        if lease := self._pool.lease(generation.prompt, _pages(generation)):
            self._leases[generation] = lease
        return lease is not None

    def release(self, generation: Generation) -> None:
        self._pool.release(self._leases.pop(generation))

    def step(self, generations: list[Generation]) -> dict[Generation, Tensor]:
        self._decoded = {each: self._decode(each) for each in generations if each.written}
        reading, budget = {}, self._prefill_tokens
        for generation in generations:
            if not generation.written and budget:
                reading[generation] = self._prefill(generation, budget)
                budget -= len(reading[generation].rows)
        if not (segments := self._decoded | reading):
            return {}
        logits = self._model.forward(list(segments.values()))
        for generation, segment in reading.items():
            self._pool.advance(self._leases[generation], len(segment.rows))
        outputs = {each: segment.outputs for each, segment in segments.items() if segment.outputs}
        return dict(zip(outputs, logits.split_with_sizes(list(outputs.values())), strict=True))

    def _prefill(self, generation: Generation, budget: int) -> Segment:
        prompt, lease = generation.prompt, self._leases[generation]
        start, end = lease.known_tokens, min(lease.known_tokens + budget, len(prompt))
        self._grow(lease, lease.prompt_pages, end)
        return prompt_segment(prompt, lease.prompt_pages, start, end, int(end == len(prompt)))

    def _decode(self, generation: Generation) -> Segment:
        """Each candidate's newest page comes last. The others are mostly the last step's."""
        live, before = generation.live, self._decoded.get(generation)
        position = len(generation.prompt) + generation.written - 1
        offset = (generation.written - 1) % PAGE_TOKENS
        if before and offset and len(before.rows) == len(live):
            pages = before.pages[: -len(live)]
        else:
            pages = self._older_pages(generation, position - offset)
        rows, own = [], self._leases[generation].reply_pages
        for each in live:
            page = own[each.index][-1]
            rows.append(Row(each.tokens[-1], position, each.index, page * PAGE_TOKENS + offset))
            pages.append(Page(page, position - offset, position + 1, each.index))
        return Segment(rows, pages, len(rows))

    def _older_pages(self, generation: Generation, end: int) -> list[Page]:
        """Those that hold the positions up to `end`. It takes each candidate's next one too."""
        lease, start = self._leases[generation], len(generation.prompt)
        pages = spread(lease.prompt_pages, 0, start, SHARED)
        for candidate in generation.live:
            own = lease.reply_pages.setdefault(candidate.index, [])
            self._grow(lease, own, generation.written)
            pages += spread(own, start, end, candidate.index)
        return pages

    def _grow(self, lease: Lease, pages: list[int], tokens: int) -> None:
        while len(pages) < pages_for(tokens):
            pages.append(self._pool.take(lease))
            self._model.clear(pages[-1])


def _pages(generation: Generation) -> int:
    return pages_needed(len(generation.prompt), generation.width, generation.max_tokens)
