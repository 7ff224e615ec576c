"""The kernel for every matrix product, on weights as they are stored."""

import triton
import triton.language as tl

from audition.serving.engine.cuda.overlap import take_turn


@triton.jit(do_not_specialize=["rows"])
def multiply(
    operand: tl.tensor,
    steps: tl.tensor,
    weight: tl.tensor,
    scales: tl.tensor,
    bias: tl.tensor,
    result: tl.tensor,
    partials: tl.tensor,
    arrivals: tl.tensor,
    raw: tl.tensor,
    rows: tl.tensor,
    OUTPUTS: tl.constexpr,
    INPUTS: tl.constexpr,
    GROUP: tl.constexpr,
    ENDING: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    SPLITS: tl.constexpr,
    STAGES: tl.constexpr,
    SWAP: tl.constexpr,
    TMA: tl.constexpr,
    ASM: tl.constexpr,
    PREFETCH: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """A program makes a tile of ROWS by COLUMNS, from one of SPLITS runs of the inputs."""
    first_row, first_column = tl.program_id(0) * ROWS, tl.program_id(1) * COLUMNS
    row, column = first_row + tl.arange(0, ROWS), first_column + tl.arange(0, COLUMNS)
    blocks: tl.constexpr = (INPUTS + DEPTH * SPLITS - 1) // (DEPTH * SPLITS)
    first_block = tl.program_id(2) * blocks
    safe_column = column if OUTPUTS % COLUMNS == 0 else tl.minimum(column, OUTPUTS - 1)
    if PREFETCH:
        ahead = tl.minimum(first_block * DEPTH + tl.arange(0, PREFETCH) * 128, INPUTS - 1)
        tl.inline_asm_elementwise("prefetch.global.L2 [$1]; // $0", "=r,l", [raw + safe_column[:, None] * INPUTS + ahead], tl.int32, False, 1)
    take_turn(OVERLAP)
    kind: tl.constexpr = tl.int32 if raw.dtype.element_ty == tl.int8 else tl.float32
    total = tl.zeros((COLUMNS, ROWS) if SWAP else (ROWS, COLUMNS), kind)
    for block in tl.range(first_block, first_block + blocks, num_stages=STAGES):
        if GROUP:
            quarter = tl.arange(0, DEPTH // 4)
            if TMA:
                words = weight.load([block * OUTPUTS + first_column, 0])
            else:
                words = tl.load(weight + (block * OUTPUTS + safe_column[:, None]) * (DEPTH // 8) + tl.arange(0, DEPTH // 8))
            for part in tl.static_range(4):
                start = block * DEPTH + part * (DEPTH // 4)
                if part * (DEPTH // 4) % GROUP == 0:
                    scale = tl.load(scales + start // GROUP * OUTPUTS + safe_column)[:, None]
                if TMA:
                    x = operand.load([first_row, start])
                else:
                    x = tl.load(operand + row[:, None] * INPUTS + start + quarter, row[:, None] < rows, 0.0)
                two = words >> 4 * part & 0x000F000F
                if not ASM:
                    two |= 0x43004300
                w = tl.interleave(two.to(tl.int16), (two >> 16).to(tl.int16)).to(tl.bfloat16, bitcast=True)
                if ASM:
                    w = tl.fma(w, tl.full((1, 1), 2.0**127, tl.bfloat16), tl.full((1, 1), -0.125, tl.bfloat16))
                else:
                    w -= 136
                if SWAP:
                    total = tl.dot(w * scale, x.T, total)
                else:
                    total = tl.dot(x, (w * scale).T, total)
        else:
            if TMA:
                x = operand.load([first_row, block * DEPTH])
                w = weight.load([first_column, block * DEPTH])
            else:
                depth = block * DEPTH + tl.arange(0, DEPTH)
                inside = depth < INPUTS if INPUTS % (DEPTH * SPLITS) else tl.full((DEPTH,), 1, tl.int1)
                x = tl.load(operand + row[:, None] * INPUTS + depth, (row[:, None] < rows) & inside, 0.0)
                w = tl.load(weight + safe_column[:, None] * INPUTS + depth, inside[None, :], 0.0)
            if SWAP:
                total = tl.dot(w, x.T, total, out_dtype=kind)
            else:
                total = tl.dot(x, w.T, total, out_dtype=kind)
    if OVERLAP == 3:
        tl.extra.cuda.gdc_launch_dependents()
    if SWAP:
        total = total.T
    if SPLITS > 1:
        tile = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
        places = partials.to(tl.pointer_type(kind)) + tile * SPLITS * ROWS * COLUMNS
        places += tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)
        tl.store(places + tl.program_id(2) * ROWS * COLUMNS, total)
        tl.debug_barrier()
        if tl.atomic_add(arrivals + tile, 1) < SPLITS - 1:
            return
        tl.store(arrivals + tile, 0)
        total = tl.zeros_like(total)
        for split in tl.static_range(SPLITS):
            total += tl.load(places + split * ROWS * COLUMNS, cache_modifier=".cg")
    y = total.to(tl.float32) * (64 if ASM else 1)
    if steps is not None:
        y *= tl.load(steps + row, row < rows)[:, None] * tl.load(scales + safe_column)
    if bias is not None:
        y += tl.load(bias + safe_column)
    width: tl.constexpr = OUTPUTS // 2 if ENDING == "gate" else OUTPUTS
    if ENDING == "gate":
        gate, up = y.reshape(ROWS, COLUMNS // 2, 2).split()
        y, column = gate * tl.sigmoid(gate) * up, first_column // 2 + tl.arange(0, COLUMNS // 2)
    target = result + row[:, None].to(tl.int64) * width + column
    wanted = (row[:, None] < rows) & (column < width)
    if ENDING == "add":
        y += tl.load(target, wanted)
    tl.store(target, y, wanted)
