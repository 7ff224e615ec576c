"""Segments as tables of int32, four to a record, in one tensor."""

from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from audition.serving.engine.pages import pages_for
from audition.serving.engine.segments import SHARED, Row, Segment

QUERIES = 64
"""In a tile. A row has one for each of the heads that share a key."""
NO_SLOT = -1
NO_ROW = Row(token=0, position=0, owner=SHARED, slot=NO_SLOT)


class QueryTile(NamedTuple):
    """Some of a segment's queries, and the pages that they may see."""

    first_query: int = 0
    end_query: int = 0
    first_page: int = 0
    end_page: int = 0


class Size(NamedTuple):
    rows: int
    tiles: int
    pages: int


class Step(NamedTuple):
    rows: list[Row]
    tiles: list[QueryTile]
    pages: list[tuple[int, ...]]
    outputs: list[int]
    """The rows that need logits."""

    @classmethod
    def of(cls, segments: list[Segment], group: int) -> Self:
        step = cls([], [], [], [])
        for segment in segments:
            first_query, first_page = len(step.rows) * group, len(step.pages)
            step.rows.extend(segment.rows)
            step.pages.extend(segment.pages)
            step.outputs.extend(range(len(step.rows) - segment.outputs, len(step.rows)))
            for start in range(first_query, len(step.rows) * group, QUERIES):
                end = min(start + QUERIES, len(step.rows) * group)
                seen = pages_for(step.rows[(end - 1) // group].position + 1)
                end_page = len(step.pages) if segment.is_reply else first_page + seen
                step.tiles.append(QueryTile(start, end, first_page, end_page))
        return step

    @property
    def size(self) -> Size:
        return Size(len(self.rows), len(self.tiles), len(self.pages))

    def table(self, size: Size) -> Tensor:
        """Rows, tiles, then pages. The first two are padded with records that do nothing."""
        rows = self.rows + [NO_ROW] * (size.rows - len(self.rows))
        tiles = self.tiles + [QueryTile()] * (size.tiles - len(self.tiles))
        fields = chain.from_iterable(chain(rows, tiles, self.pages))
        return torch.from_numpy(np.fromiter(fields, np.int32)).view(-1, 4)
