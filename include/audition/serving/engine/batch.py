"""Segments as rectangular tensors, which plain torch's attention needs."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from audition.serving.engine.pages import PAGE_TOKENS
from audition.serving.engine.segments import SHARED, Segment

MAX_BATCH_PAGES = 2048
"""Attention copies a batch's pages, each request's padded to the longest's."""


class Batch(NamedTuple):
    rows: Tensor
    """[rows, the fields of Row]"""
    pages: Tensor
    """[segments, most pages, the fields of Page], padded with empty pages."""
    grid: Tensor
    """[segments, most rows]: the row at each place, padded with the segment's last."""
    places: Tensor
    """[rows]: the place of each row in the flattened grid."""

    @classmethod
    def of(cls, segments: list[Segment], device: str) -> Self:
        most_rows = max(len(segment.rows) for segment in segments)
        most_pages = max(len(segment.pages) for segment in segments)
        rows, pages, grid, places = [], [], [], []  # type: ignore[var-annotated]
        for index, segment in enumerate(segments):
            count, empty = len(segment.rows), segment.pages[0]._replace(end=0)
            grid.append([len(rows) + min(row, count - 1) for row in range(most_rows)])
            places += range(index * most_rows, index * most_rows + count)
            pages.append(segment.pages + [empty] * (most_pages - len(segment.pages)))
            rows += segment.rows
        return cls(*(torch.tensor(table, device=device) for table in (rows, pages, grid, places)))

    def visible(self, window: int) -> Tensor:
        """[segments, most rows, keys]: which keys of its segment's pages a row attends to."""
        _, position, owner, _ = self.rows[self.grid][:, :, None, None].unbind(-1)
        _, start, end, page_owner = self.pages[:, None, :, None].unbind(-1)
        key = start + torch.arange(PAGE_TOKENS, device=start.device)
        open_to_it = (page_owner == SHARED) | (page_owner == owner)
        return (open_to_it & (key < end) & (key <= position) & (key > position - window)).flatten(2)


def rectangles(segments: list[Segment]) -> list[list[Segment]]:
    """Batches, in order: as many replies together as fit, and each piece of a prompt alone."""
    parts: list[list[Segment]] = []
    longest = 0
    for segment in segments:
        longest = max(longest, len(segment.pages))
        if parts and segment.is_reply and (len(parts[-1]) + 1) * longest <= MAX_BATCH_PAGES:
            parts[-1].append(segment)
        else:
            parts.append([segment])
            longest = len(segment.pages)
    return parts
