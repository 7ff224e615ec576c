"""The kernel that readies a product's input: normalized, and rounded to the weights' type."""

import triton
import triton.language as tl

from audition.serving.engine.cuda.overlap import let_next_start, wait_for_others


@triton.jit
def prepare(
    inputs: tl.tensor,
    gain: tl.tensor,
    operand: tl.tensor,
    row_scales: tl.tensor,
    epsilon: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """One program a row. An 8-bit row is `operand` times its entry in `row_scales`."""
    let_next_start(OVERLAP)
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    inside = columns < WIDTH
    if gain is not None:
        gains = tl.load(gain + columns, inside, 0)
    wait_for_others(OVERLAP)
    x = tl.load(inputs + row * WIDTH + columns, inside, 0).to(tl.float32)
    if gain is not None:
        x *= tl.rsqrt(tl.sum(x * x) / WIDTH + epsilon) * gains
    if row_scales is not None:
        is_integer: tl.constexpr = operand.dtype.element_ty.is_int()
        # tl.max passes over a NaN, which must not be rounded into a number.
        largest = tl.max(tl.where(x == x, tl.abs(x), float("inf")))
        scale = tl.maximum(largest / (127 if is_integer else 448), 1e-30)
        tl.store(row_scales + row, scale)
        x *= 1 / scale
        if is_integer:
            x = tl.floor(x + 0.5)
    tl.store(operand + row * WIDTH + columns, x, inside)
