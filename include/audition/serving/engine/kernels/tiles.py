"""The one inner loop: 8 rows times a panel of 32 columns, with the sums held in registers.

Both sides are 32-bit words of four int8 or two bfloat16. A panel is [words, 32 columns], so a step
loads one word of every column, and multiplies it by the same word of each row. AVX-512's
registers hold the whole tile. AVX2's hold a quarter of it, so there the loop runs four times.
"""

from collections.abc import Callable
from itertools import product

from llvmlite import ir
from numba import types
from numba.core import cgutils

from audition.serving.engine.kernels.layout import LANES, TILE_ROWS
from audition.serving.engine.kernels.llvm import (
    I32,
    Builder,
    Value,
    call,
    floats,
    instruction,
    rolled_loop,
    words,
)
from audition.serving.engine.kernels.vectors import FLOATS, WORDS, load_as, repeated, vector
from audition.serving.hardware import cpu_has

_tile = types.UniTuple(vector, TILE_ROWS)
_TILE = ir.ArrayType(FLOATS, TILE_ROWS)
_WIDTH, _BLOCK_ROWS = (16, 8) if cpu_has("avx512_vnni") else (8, 4)
"""The words in a register, and how many rows' sums, of two registers each, are held at once."""
_REGISTER = ir.VectorType(I32, _WIDTH)
_FLOAT_REGISTER = ir.VectorType(ir.FloatType(), _WIDTH)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * _WIDTH)
_OPERANDS = (words, types.intp, words, types.intp, words, types.intp)
"""Rows and their stride; a panel and its words; and memory to prefetch meanwhile, with a stride."""


class _Bfloat(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "bfloat"


_BFLOATS = ir.VectorType(_Bfloat(), 32)


@instruction(_tile())
def zero_tile(_: Builder) -> Value:
    return _TILE(None)


@instruction(_tile(_tile, *_OPERANDS))
def add_bf16(builder: Builder, tile: Value, *operands: Value) -> Value:
    rows = cgutils.unpack_tuple(builder, tile)
    step = _bf16_step if cpu_has("avx512_bf16") else _widened_bf16_step
    return cgutils.pack_array(builder, _products(builder, step, rows, *operands))


@instruction(_tile(_tile, floats, *_OPERANDS))
def add_int8(builder: Builder, tile: Value, scales: Value, *operands: Value) -> Value:
    """Signed rows, each with its scale, times an unsigned panel."""
    step = _int8_step if cpu_has("avx512_vnni") or cpu_has("avx_vnni") else _widened_int8_step
    products = _products(builder, step, [WORDS(None)] * TILE_ROWS, *operands)
    rows = []
    for index, row in enumerate(cgutils.unpack_tuple(builder, tile)):
        scale = repeated(builder, builder.load(builder.gep(scales, [I32(index)])))
        whole = builder.sitofp(products[index], FLOATS)
        rows.append(call(builder, "llvm.fma.v32f32", FLOATS, whole, scale, row))
    return cgutils.pack_array(builder, rows)


def _products(
    builder: Builder, step: Callable[..., Value], initial: list[Value], *operands: Value
) -> list[Value]:
    rows, row_stride, panel, length, ahead, ahead_stride = operands
    sums = [
        [cgutils.alloca_once_value(builder, part) for part in _registers(builder, row)]
        for row in initial
    ]
    starts = [
        builder.gep(rows, [builder.mul(row_stride, length.type(r))]) for r in range(len(sums))
    ]
    for top, left in product(range(0, TILE_ROWS, _BLOCK_ROWS), range(0, LANES // _WIDTH, 2)):
        with rolled_loop(builder, length) as index:
            if top == left == 0:
                _prefetch(builder, builder.gep(ahead, [builder.mul(index, ahead_stride)]))
            place = builder.gep(panel, [builder.mul(index, length.type(LANES))])
            columns = _registers(builder, load_as(builder, place, WORDS))
            for row in range(top, top + _BLOCK_ROWS):
                word = repeated(builder, builder.load(builder.gep(starts[row], [index])), _WIDTH)
                for part in (left, left + 1):
                    held = sums[row][part]
                    builder.store(step(builder, builder.load(held), columns[part], word), held)
    return [_joined(builder, [builder.load(held) for held in row]) for row in sums]


def _int8_step(builder: Builder, sums: Value, unsigned: Value, signed: Value) -> Value:
    kind = ir.VectorType(ir.IntType(8), 4 * _WIDTH)
    octets = (builder.bitcast(x, kind) for x in (unsigned, signed))
    return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * _WIDTH}", _REGISTER, sums, *octets)


def _widened_int8_step(builder: Builder, sums: Value, unsigned: Value, signed: Value) -> Value:
    """Even bytes, then odd ones, as 16 bits. AVX2's own product of bytes would saturate."""
    unsigned, signed = (builder.bitcast(x, _SHORTS) for x in (unsigned, signed))
    byte = _SHORTS(8)
    evens = builder.and_(unsigned, _SHORTS(255)), builder.ashr(builder.shl(signed, byte), byte)
    odds = builder.lshr(unsigned, byte), builder.ashr(signed, byte)
    for factors in (evens, odds):
        sums = builder.add(sums, call(builder, "llvm.x86.avx2.pmadd.wd", _REGISTER, *factors))
    return sums


def _bf16_step(builder: Builder, sums: Value, *pairs: Value) -> Value:
    bfloats = (builder.bitcast(x, _BFLOATS) for x in pairs)
    return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", _FLOAT_REGISTER, sums, *bfloats)


def _widened_bf16_step(builder: Builder, sums: Value, *pairs: Value) -> Value:
    """A bfloat16 is the upper half of a float32."""
    firsts = [builder.shl(x, _REGISTER(16)) for x in pairs]
    seconds = [builder.and_(x, _REGISTER(-0x10000)) for x in pairs]
    for factors in (firsts, seconds):
        widened = (builder.bitcast(x, _FLOAT_REGISTER) for x in factors)
        sums = call(builder, f"llvm.fma.v{_WIDTH}f32", _FLOAT_REGISTER, *widened, sums)
    return sums


def _registers(builder: Builder, whole: Value) -> list[Value]:
    parts = (_REGISTER(list(range(start, start + _WIDTH))) for start in range(0, LANES, _WIDTH))
    return [builder.shuffle_vector(whole, whole, part) for part in parts]


def _joined(builder: Builder, parts: list[Value]) -> Value:
    if not (half := len(parts) // 2):
        return parts[0]
    size = len(parts) * _WIDTH
    halves = _joined(builder, parts[:half]), _joined(builder, parts[half:])
    return builder.shuffle_vector(*halves, ir.VectorType(I32, size)(list(range(size))))


def _prefetch(builder: Builder, pointer: Value) -> None:
    """Two cache lines, into the second level. An address that is not ours does no harm."""
    for line in (pointer, builder.gep(pointer, [I32(16)])):
        call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(2), I32(1))
