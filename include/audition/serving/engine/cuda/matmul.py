"""The kernel for every matrix product, on weights as small as they are stored."""

import triton
import triton.language as tl

from audition.serving.engine.cuda.overlap import let_next_start, wait_for_others


@triton.jit(do_not_specialize=["rows"])
def multiply(
    operand: tl.tensor,
    operand_tiles: tl.tensor_descriptor,
    row_scales: tl.tensor,
    slabs: tl.tensor,
    weight_tiles: tl.tensor_descriptor,
    scales: tl.tensor,
    bias: tl.tensor,
    result: tl.tensor,
    partials: tl.tensor,
    arrivals: tl.tensor,
    rows: tl.tensor,
    OUTPUTS: tl.constexpr,
    INPUTS: tl.constexpr,
    SLAB: tl.constexpr,
    GROUP: tl.constexpr,
    ENDING: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    SPLITS: tl.constexpr,
    STAGES: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """A program makes a tile of ROWS by COLUMNS, from one of SPLITS runs of the inputs.

    A slab is SLAB[0] by SLAB[1]. Where there are descriptors, the GPU's copy engine does the loads.
    """
    first_row, first_column = tl.program_id(0) * ROWS, tl.program_id(1) * COLUMNS
    row, column = first_row + tl.arange(0, ROWS), first_column + tl.arange(0, COLUMNS)
    all_blocks: tl.constexpr = (INPUTS + DEPTH - 1) // DEPTH
    run: tl.constexpr = (all_blocks + SPLITS - 1) // SPLITS
    first_block = tl.program_id(2) * run
    end_block = tl.minimum(first_block + run, all_blocks)
    slab_blocks: tl.constexpr = 1 if GROUP else SLAB[1] // DEPTH

    wait_for_others(OVERLAP)

    # Transposed, since tensor cores take few columns well, but not few rows.
    total = tl.zeros((COLUMNS, ROWS), tl.int32 if slabs.dtype.element_ty == tl.int8 else tl.float32)
    for block in tl.range(first_block, end_block, num_stages=STAGES):
        first_line = block // slab_blocks * SLAB[0] + first_column
        start = block % slab_blocks * DEPTH
        if weight_tiles is not None:
            x = operand_tiles.load([first_row, block * DEPTH])
            w = weight_tiles.load([first_line, start])
        else:
            depth = block * DEPTH + tl.arange(0, DEPTH)
            is_real = (row[:, None] < rows) & (depth < INPUTS)
            x = tl.load(operand + row[:, None] * INPUTS + depth, is_real, 0.0)
            places = tl.arange(0, COLUMNS)[:, None] * SLAB[1] + tl.arange(0, SLAB[1] // slab_blocks)
            w = tl.load(slabs + first_line.to(tl.int64) * SLAB[1] + start + places)
        if GROUP:
            w = _widened(w, scales + block * (DEPTH // GROUP) * SLAB[0] + column, SLAB[0], GROUP)
        total = tl.dot(w, x.T, total, out_dtype=total.dtype)
    let_next_start(OVERLAP)

    total = total.T
    if SPLITS > 1:  # The last to arrive adds them up, in a fixed order so that a seed repeats.
        tile = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
        shares = partials.to(tl.pointer_type(total.dtype)) + tile * SPLITS * ROWS * COLUMNS
        shares += tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)
        tl.store(shares + tl.program_id(2) * ROWS * COLUMNS, total)
        tl.debug_barrier()
        if tl.atomic_add(arrivals + tile, 1) < SPLITS - 1:
            return
        tl.store(arrivals + tile, 0)
        total = tl.zeros_like(total)
        for split in tl.static_range(SPLITS):
            total += tl.load(shares + split * ROWS * COLUMNS, cache_modifier=".cg")

    y = total.to(tl.float32)
    if row_scales is not None:
        y *= tl.load(row_scales + row, row < rows, 0)[:, None] * tl.load(scales + column)
    if bias is not None:
        y += tl.load(bias + column)
    _finish(y, result, row[:, None], first_column, rows, OUTPUTS, ENDING)


@triton.jit
def _widened(
    words: tl.tensor, scales: tl.tensor, STRIDE: tl.constexpr, GROUP: tl.constexpr
) -> tl.tensor:
    """[columns, 16] words of int4 to [columns, 128] bfloat16, without leaving the registers."""
    a = _quarter(words, 0) * tl.load(scales)[:, None]
    b = _quarter(words, 1) * tl.load(scales + 32 // GROUP * STRIDE)[:, None]
    c = _quarter(words, 2) * tl.load(scales + 64 // GROUP * STRIDE)[:, None]
    d = _quarter(words, 3) * tl.load(scales + 96 // GROUP * STRIDE)[:, None]
    joined = tl.join(tl.join(a, b), tl.join(c, d))
    return joined.permute(0, 3, 2, 1).reshape(words.shape[0], 128)


@triton.jit
def _quarter(words: tl.tensor, WHICH: tl.constexpr) -> tl.tensor:
    """0x4300 is 128 in bfloat16, where the last bit is worth 1. A word makes two at once."""
    two = ((words >> (4 * WHICH)) & 0x000F000F) | 0x43004300
    bits = tl.interleave(two.to(tl.int16), (two >> 16).to(tl.int16))
    return bits.to(tl.bfloat16, bitcast=True) - (128 + 8)


@triton.jit
def _finish(
    y: tl.tensor,
    result: tl.tensor,
    row: tl.tensor,
    first_column: tl.tensor,
    rows: tl.tensor,
    OUTPUTS: tl.constexpr,
    ENDING: tl.constexpr,
) -> None:
    """Store `y`, add it to what is there, or store silu(gate) * up of its alternate columns."""
    halves: tl.constexpr = 2 if ENDING == "gate" else 1
    if ENDING == "gate":
        gate, up = y.reshape(y.shape[0], y.shape[1] // 2, 2).split()
        y = gate * tl.sigmoid(gate) * up
    column = first_column // halves + tl.arange(0, y.shape[1])
    target = result + row.to(tl.int64) * (OUTPUTS // halves) + column
    wanted = (row < rows) & (column < OUTPUTS // halves)
    if ENDING == "add":
        y += tl.load(target, wanted)
    tl.store(target, y, wanted)
