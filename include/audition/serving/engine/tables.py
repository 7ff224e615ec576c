"""Segments as flat tables, which is how the CPU's kernels and the GPU's both take them."""

from typing import NamedTuple, Self

from audition.serving.engine.pages import pages_for
from audition.serving.engine.segments import Page, Row, Segment


class QueryTile(NamedTuple):
    """Some of a segment's queries, and the pages that they may see."""

    first_query: int = 0
    end_query: int = 0
    first_page: int = 0
    end_page: int = 0


class Tables(NamedTuple):
    rows: list[Row]
    tiles: list[QueryTile]
    pages: list[Page]
    outputs: list[int]
    """The rows that need logits."""

    @classmethod
    def of(cls, segments: list[Segment], group: int, tile_queries: int) -> Self:
        """A row has a query for each of the `group` heads that share a key."""
        rows, tiles, pages, outputs = tables = cls([], [], [], [])
        for segment in segments:
            first_query, first_page = len(rows) * group, len(pages)
            rows += segment.rows
            pages += segment.pages
            outputs += range(len(rows) - segment.outputs, len(rows))
            for start in range(first_query, len(rows) * group, tile_queries):
                end = min(start + tile_queries, len(rows) * group)
                seen = pages_for(rows[(end - 1) // group].position + 1)
                end_page = len(pages) if segment.is_reply else first_page + seen
                tiles.append(QueryTile(start, end, first_page, end_page))
        return tables
