"""The kernels for attention over pages.

All of a request's candidates, and the heads that share a key, are queries on one reading of its
pages. Few requests would leave most of the GPU idle, so their pages are dealt out to several
programs, whose answers are then merged (Flash-Decoding, Dao et al. 2023).
"""

import triton
import triton.language as tl

from audition.serving.engine import pages, segments
from audition.serving.engine.cuda.overlap import let_next_start, wait_for_others
from audition.serving.engine.cuda.records import read_record

PAGE_TOKENS, SHARED = tl.constexpr(pages.PAGE_TOKENS), tl.constexpr(segments.SHARED)
LOG2_E = tl.constexpr(1.4426950408889634)
FLOOR = tl.constexpr(-1e30)
"""Stands for the greatest of no scores. Minus infinity, less itself, would be NaN."""


@triton.jit(do_not_specialize=["window"])
def attend(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    rows: tl.tensor,
    tiles: tl.tensor,
    page_table: tl.tensor,
    mixes: tl.tensor,
    log_totals: tl.tensor,
    window: tl.tensor,
    KV_HEADS: tl.constexpr,
    SHARERS: tl.constexpr,
    HEAD: tl.constexpr,
    QUERIES: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """For each query and part: its mix of values, and the log2 of the weight behind that."""
    let_next_start(OVERLAP)
    kv_head, part, parts = tl.program_id(0), tl.program_id(2), tl.num_programs(2)
    tile = tl.num_programs(1) - 1 - tl.program_id(1)  # the longest, which are last, start first
    first_query, end_query, first_page, end_page = read_record(tiles, tile)
    channel, lane = tl.arange(0, HEAD), tl.arange(0, PAGE_TOKENS)
    query = first_query + tl.arange(0, QUERIES)
    is_real = query < end_query
    row = tl.where(is_real, query // SHARERS, 0)
    head = (row * KV_HEADS + kv_head) * SHARERS + query % SHARERS
    _, position, owner, _ = read_record(rows, row[:, None])
    wait_for_others(OVERLAP)
    q = tl.load(queries + head[:, None] * HEAD + channel, is_real[:, None], 0.0)

    mix = tl.zeros((QUERIES, HEAD), tl.float32)
    total, peak = tl.zeros((QUERIES,), tl.float32), tl.full((QUERIES,), FLOOR, tl.float32)
    for page in range(first_page + part, end_page, parts):
        id, start, end, page_owner = read_record(page_table, page)
        held, first = end - start, (id.to(tl.int64) * PAGE_TOKENS * KV_HEADS + kv_head) * HEAD
        place, is_held = lane[:, None] * KV_HEADS * HEAD + channel, lane[:, None] < held
        scores = tl.dot(q, tl.load(keys + first + place, is_held, 0.0).T) * (LOG2_E / HEAD**0.5)
        is_open = (page_owner == SHARED) | (page_owner == owner)
        last = tl.where(is_open, tl.minimum(position - start, held - 1), -1)
        is_seen = (lane <= last) & (lane > position - start - window)
        scores = tl.where(is_seen, scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        shares, fading = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        v = tl.load(values + first + place, is_held, 0.0)
        mix = tl.dot(shares.to(v.dtype), v, mix * fading[:, None])
        total, peak = total * fading + tl.sum(shares, 1), higher

    total = tl.where(total == 0, 1, total)
    answer = head * parts + part
    tl.store(mixes + answer[:, None] * HEAD + channel, mix / total[:, None], is_real[:, None])
    tl.store(log_totals + answer, peak + tl.log2(total), is_real)


@triton.jit(do_not_specialize=["parts"])
def merge(
    mixes: tl.tensor,
    log_totals: tl.tensor,
    merged: tl.tensor,
    parts: tl.tensor,
    HEAD: tl.constexpr,
    MOST_PARTS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """One program for a row's head."""
    let_next_start(OVERLAP)
    head, part, channel = tl.program_id(0), tl.arange(0, MOST_PARTS), tl.arange(0, HEAD)
    answer, is_real = (head * parts + part)[:, None], part[:, None] < parts
    wait_for_others(OVERLAP)
    logs = tl.load(log_totals + answer, is_real, -float("inf"))
    mix = tl.load(mixes + answer * HEAD + channel, is_real, 0.0)
    shares = tl.exp2(logs - tl.max(logs))
    tl.store(merged + head * HEAD + channel, tl.sum(mix * shares, 0) / tl.sum(shares))
