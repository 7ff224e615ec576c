"""The kernel that turns queries and keys by their positions, and stores keys and values."""

import triton
import triton.language as tl

from audition.serving.engine.cuda.overlap import let_next_start, wait_for_others
from audition.serving.engine.cuda.records import read_record


@triton.jit
def turn_and_store(
    qkv: tl.tensor,
    turn: tl.tensor,
    head_norms: tl.tensor,
    rows: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    epsilon: tl.constexpr,
    KV_HEADS: tl.constexpr,
    SHARERS: tl.constexpr,
    HEAD: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """One program for a row's key head, with its value and the SHARERS queries that share them."""
    let_next_start(OVERLAP)
    row, kv_head = tl.program_id(0), tl.program_id(1)
    member, half = tl.arange(0, BLOCK)[:, None], tl.arange(0, HEAD // 2)
    is_query, is_key, is_value = member < SHARERS, member == SHARERS, member == SHARERS + 1
    head = tl.where(is_query, kv_head * SHARERS + member, member * KV_HEADS + kv_head)
    source = qkv + (row * KV_HEADS * (SHARERS + 2) + head) * HEAD + half
    _, _, _, slot = read_record(rows, row)
    wait_for_others(OVERLAP)
    first = tl.load(source, member < SHARERS + 2, 0)
    second = tl.load(source + HEAD // 2, member < SHARERS + 2, 0)
    cos, sin = tl.load(turn + row * HEAD + 2 * half), tl.load(turn + row * HEAD + 2 * half + 1)
    real, imaginary = first, second
    if head_norms is not None:
        size = tl.sum(first * first + second * second, 1, keep_dims=True) / HEAD + epsilon
        gain = head_norms + tl.where(is_query, 0, HEAD) + half
        real = first * tl.rsqrt(size) * tl.load(gain)
        imaginary = second * tl.rsqrt(size) * tl.load(gain + HEAD // 2)
    first = tl.where(is_value, first, real * cos - imaginary * sin)
    second = tl.where(is_value, second, real * sin + imaginary * cos)
    cached = tl.where(is_key, keys, values) + (slot.to(tl.int64) * KV_HEADS + kv_head) * HEAD
    target = tl.where(is_query, queries + (row * KV_HEADS * SHARERS + head) * HEAD, cached) + half
    wanted = (member < SHARERS + 2) & (slot >= 0)
    tl.store(target, first, wanted)
    tl.store(target + HEAD // 2, second, wanted)
