"""How a product is cut into programs. The sizes were chosen by timing them on an H100."""

from typing import NamedTuple

from triton import cdiv

from audition.serving.engine.cuda.card import Card
from audition.serving.engine.cuda.packing import INT4_SLAB_VALUES, Packed

ROW_TIERS = (16, 32, 64, 128, 256, 512, 1024)
"""Row counts up to the same tier share a tile, and so a compiled kernel."""
MOST_SPLITS = 8


class Tile(NamedTuple):
    """The kernel's arguments of the same names."""

    ROWS: int
    COLUMNS: int
    DEPTH: int
    SPLITS: int
    STAGES: int
    num_warps: int
    TMA: int = 1
    early_slabs: int = 0


def tile_for(rows: int, matrix: Packed, card: Card) -> Tile:
    tier = next((tier for tier in ROW_TIERS if rows <= tier), ROW_TIERS[-1])
    is_wide = matrix.outputs >= 128 * card.processors
    if matrix.group_size:
        tile, least_run = Tile(min(tier, 128), 64 if tier <= 32 else 128, 128, 1, 3 if tier > 64 else 4, 8 if tier > 64 else 4), 4
        x_bytes, w_bytes = 2 * INT4_SLAB_VALUES, INT4_SLAB_VALUES // 2
    else:
        if tier <= 64:
            tile = Tile(tier, 64, 256, 1, {16: 5, 32: 4, 64: 3}[tier], 4)
        elif is_wide and tier > 128:
            tile = Tile(256, 128, 128, 1, 4, 8)
        else:
            tile = Tile(128, 128, 128, 1, 3, 8)
        x_bytes = w_bytes = tile.DEPTH
        least_run = 32
        tile = tile._replace(DEPTH=tile.DEPTH // matrix.slabs.element_size())
    stage_bytes = tile.ROWS * x_bytes + tile.COLUMNS * w_bytes
    stages = min(tile.STAGES, (card.shared_bytes - 2048) // stage_bytes)
    at_once = card.processors * min(card.shared_bytes // (stages * stage_bytes), 6)
    programs = cdiv(tier, tile.ROWS) * cdiv(matrix.outputs, tile.COLUMNS)
    splits = min(at_once // programs, matrix.inputs // tile.DEPTH // least_run, MOST_SPLITS)
    return tile._replace(SPLITS=max(splits, 1), STAGES=stages)
