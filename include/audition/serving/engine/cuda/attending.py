"""The launches of one layer's attention."""

from dataclasses import dataclass

import torch
from torch import Tensor
from triton import next_power_of_2

from audition.serving.engine.cuda.attention import attend, merge
from audition.serving.engine.cuda.card import Card
from audition.serving.engine.cuda.rotary import turn_and_store
from audition.serving.engine.cuda.step import QUERIES
from audition.serving.engine.llama import Memory
from audition.serving.engine.shape import Shape

MOST_PARTS = 16


@dataclass
class Attention:
    """For one step, whose tables it holds."""

    shape: Shape
    card: Card
    rows: Tensor
    tiles: Tensor
    pages: Tensor

    def __call__(self, qkv: Tensor, turn: Tensor, memory: Memory) -> Tensor:
        queries = self._turn_and_store(qkv, turn, memory)
        heads, head_dim = len(queries) * self.shape.heads, self.shape.head_dim
        grid = self.shape.kv_heads, len(self.tiles), (parts := self._parts())
        mixes = queries.new_empty(heads, parts, head_dim)
        log_totals = qkv.new_empty(heads, parts)
        tables = self.rows, self.tiles, self.pages
        options = {"QUERIES": QUERIES, "num_stages": 5, **self._options()}
        attend[grid](queries, *memory.cache, *tables, mixes, log_totals, memory.window, **options)
        if parts == 1:
            return mixes.view_as(queries)
        merged, options = torch.empty_like(queries), {"num_warps": 1, **self.card.launch}
        merge[heads,](mixes, log_totals, merged, parts, head_dim, MOST_PARTS, **options)
        return merged

    def _turn_and_store(self, qkv: Tensor, turn: Tensor, memory: Memory) -> Tensor:
        shape = self.shape
        queries = qkv.new_empty(len(qkv), shape.heads * shape.head_dim, dtype=torch.bfloat16)
        turn_and_store[len(qkv), shape.kv_heads](
            qkv,
            torch.view_as_real(turn),
            memory.head_norms,
            self.rows,
            queries,
            *memory.cache,
            shape.norm_epsilon,
            BLOCK=next_power_of_2(shape.group + 2),
            num_warps=2,
            **self._options(),
        )
        return queries

    def _parts(self) -> int:
        """As many as give each processor two programs."""
        programs = len(self.tiles) * self.shape.kv_heads
        return min(max(2 * self.card.processors // programs, 1), MOST_PARTS)

    def _options(self) -> dict[str, int]:
        shape = self.shape
        layout = {"KV_HEADS": shape.kv_heads, "SHARERS": shape.group, "HEAD": shape.head_dim}
        return {**layout, **self.card.launch}
