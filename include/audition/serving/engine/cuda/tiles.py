from typing import NamedTuple

from audition.serving.engine.cuda.card import Card

ROW_TIERS = (16, 32, 64, 128, 256, 512, 1024)

class Tile(NamedTuple):
    ROWS: int
    COLUMNS: int
    DEPTH: int
    SPLITS: int
    STAGES: int
    num_warps: int
    SWAP: bool = False
    TMA: bool = False
    ASM: bool = False
    PREFETCH: int = 0

TABLE = {}

def tile_for(rows, outputs, inputs, value_bytes, group, card):
    tier = next((t for t in ROW_TIERS if rows <= t), 1024)
    if tile := TABLE.get((tier, outputs, inputs, bool(group))):
        return tile
    if group:
        splits = 1 if outputs > 16384 or tier > 64 or inputs // group % 4 else 4
        return Tile(min(tier, 128), 64 if tier < 128 else 128, group, splits, 4, 4 if tier < 128 else 8, True)
    if tier <= 64:
        return Tile(tier, 64, 256 // value_bytes, 1 if outputs > 16384 else 4, 4, 4, True)
    return Tile(128, 128, 128 // value_bytes, 1, 4, 8)
