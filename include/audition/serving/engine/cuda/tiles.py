"""How a product is cut into programs. The sizes were chosen by timing them on an H100."""

from functools import cache
from typing import NamedTuple

from triton import cdiv

from audition.serving.engine.cuda.card import Card
from audition.serving.engine.cuda.packing import INT4_SLAB_VALUES, SLAB_BYTES

ROW_TIERS = (16, 32, 64, 128, 256, 512, 1024)
"""Row counts up to the same tier share a tile, and so a compiled kernel."""
FEW_ROWS = 64
"""Up to here a product waits for memory, and from here on for arithmetic."""
MOST_SPLITS, MOST_RESIDENT = 8, 6


class Tile(NamedTuple):
    """The kernel's arguments of the same names."""

    ROWS: int
    COLUMNS: int
    DEPTH: int
    SPLITS: int
    STAGES: int
    num_warps: int


def tier_of(rows: int) -> int:
    return next((tier for tier in ROW_TIERS if rows <= tier), ROW_TIERS[-1])


@cache
def tile_for(tier: int, outputs: int, inputs: int, weight_bits: int, card: Card) -> Tile:
    if weight_bits == 4:
        tile, least_run = _int4_tile(tier), 4 if tier <= FEW_ROWS else 64
    else:
        tile, least_run = _whole_byte_tile(tier, outputs * inputs, weight_bits), 32
    operand_bits = 16 if weight_bits == 4 else weight_bits
    stage_bytes = tile.DEPTH * (tile.ROWS * operand_bits + tile.COLUMNS * weight_bits) // 8
    stages = min(tile.STAGES, (card.shared_bytes - 2048) // stage_bytes)
    at_once = card.processors * min(card.shared_bytes // (stages * stage_bytes), MOST_RESIDENT)
    tiles = cdiv(tier, tile.ROWS) * cdiv(outputs, tile.COLUMNS)
    choices = range(1, min(max(inputs // tile.DEPTH // least_run, 1), MOST_SPLITS) + 1)
    # Programs run in waves. Splitting makes each shorter, but not by all of its share.
    splits = min(choices, key=lambda each: cdiv(tiles * each, at_once) * (1 / each + 0.1))
    return tile._replace(SPLITS=splits, STAGES=stages)


def _whole_byte_tile(tier: int, size: int, bits: int) -> Tile:
    if tier <= FEW_ROWS:
        return Tile(tier, 64, 8 * SLAB_BYTES // bits, 1, {16: 5, 32: 4, 64: 3}[tier], 4)
    if tier > 128 and size > 2**26:
        return Tile(256, 128, 4 * SLAB_BYTES // bits, 1, 4, 8)
    return Tile(128, 128, 4 * SLAB_BYTES // bits, 1, 3, 8)


def _int4_tile(tier: int) -> Tile:
    if tier <= FEW_ROWS:
        return Tile(tier, 64 if tier == 32 else 128, INT4_SLAB_VALUES, 1, 4, 4)
    return Tile(128, 128, INT4_SLAB_VALUES, 1, 3, 8)
