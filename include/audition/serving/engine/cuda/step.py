"""A step's tables in one tensor of int32, four to a record."""

from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from audition.serving.engine.segments import SHARED, Row
from audition.serving.engine.tables import QueryTile, Tables

QUERIES = 64
"""In a tile."""
NO_SLOT = -1
NO_ROW = Row(token=0, position=0, owner=SHARED, slot=NO_SLOT)


class Size(NamedTuple):
    rows: int
    tiles: int
    pages: int


class Step(Tables):
    @property
    def size(self) -> Size:
        return Size(len(self.rows), len(self.tiles), len(self.pages))

    def table(self, size: Size) -> Tensor:
        """Rows, tiles, then pages. The first two are padded with records that do nothing."""
        rows = self.rows + [NO_ROW] * (size.rows - len(self.rows))
        tiles = self.tiles + [QueryTile()] * (size.tiles - len(self.tiles))
        fields = chain.from_iterable(chain(rows, tiles, self.pages))
        return torch.from_numpy(np.fromiter(fields, np.int32)).view(-1, 4)
