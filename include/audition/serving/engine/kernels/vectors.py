"""Vectors of 32 floats, with the usual arithmetic."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from audition.serving.engine.kernels.layout import LANES
from audition.serving.engine.kernels.llvm import (
    I32,
    Builder,
    Value,
    call,
    floats,
    instruction,
    kernel,
    words,
)

Vector = Any

_ROUNDER = 1.5 * 2**23  # a float32 this large has no fraction
LOG2_E = 1.4426950408889634
FLOATS, WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(I32, LANES)


class _VectorType(types.Type):
    pass


vector = _VectorType("Vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def repeated(builder: Builder, scalar: Value, lanes: int = LANES) -> Value:
    empty = ir.VectorType(scalar.type, lanes)(None)
    first = builder.insert_element(empty, scalar, I32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(I32, lanes)(None))


def load_as(builder: Builder, pointer: Value, kind: Any) -> Value:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=4)


def _store(builder: Builder, pointer: Value, value: Value) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=4)


def _declare_arithmetic(name: Any, method: str) -> None:
    def emit(builder: Builder, x: Value, y: Value) -> Value:
        y = y if y.type == FLOATS else repeated(builder, y)
        return getattr(builder, method)(x, y, flags=["contract"])

    instruction(vector(vector, vector), name)(emit)
    instruction(vector(vector, types.float32), name)(emit)


_declare_arithmetic(operator.add, "fadd")
_declare_arithmetic(operator.sub, "fsub")
_declare_arithmetic(operator.mul, "fmul")
_declare_arithmetic(operator.truediv, "fdiv")


@instruction(vector(types.float32))
def splat(builder: Builder, scalar: Value) -> Value:
    return repeated(builder, scalar)


@instruction(vector(floats))
def load(builder: Builder, pointer: Value) -> Value:
    return load_as(builder, pointer, FLOATS)


@instruction(types.void(floats, vector))
def store(builder: Builder, pointer: Value, x: Value) -> None:
    _store(builder, pointer, x)


@instruction(types.void(words, vector))
def store_bf16(builder: Builder, pointer: Value, x: Value) -> None:
    """As 16 words."""
    rounded = builder.add(builder.bitcast(x, WORDS), WORDS(0x8000))
    upper = builder.lshr(rounded, WORDS(16))
    _store(builder, pointer, builder.trunc(upper, ir.VectorType(ir.IntType(16), LANES)))


@instruction(types.void(words, vector, vector))
def store_pairs(builder: Builder, pointer: Value, first: Value, second: Value) -> None:
    """As 32 words, each with a bfloat16 of `first` and one of `second`."""
    low, high = (builder.add(builder.bitcast(x, WORDS), WORDS(0x8000)) for x in (first, second))
    both = builder.or_(builder.lshr(low, WORDS(16)), builder.and_(high, WORDS(-0x10000)))
    _store(builder, pointer, both)


@instruction(types.void(words, vector))
def store_int8(builder: Builder, pointer: Value, x: Value) -> None:
    """Whole numbers, as 8 words."""
    whole = builder.fptosi(x, WORDS)
    _store(builder, pointer, builder.trunc(whole, ir.VectorType(ir.IntType(8), LANES)))


@instruction(vector(words, types.int32))
def load_nibbles(builder: Builder, pointer: Value, index: Value) -> Value:
    """One of the eight unsigned 4-bit numbers of each of 32 words."""
    shift = repeated(builder, builder.mul(index, I32(4)))
    shifted = builder.lshr(load_as(builder, pointer, WORDS), shift)
    return builder.sitofp(builder.and_(shifted, WORDS(15)), FLOATS)


@instruction(vector(vector, vector))
def maximum(builder: Builder, x: Value, y: Value) -> Value:
    """It is `y` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


@instruction(vector(vector))
def absolute(builder: Builder, x: Value) -> Value:
    return call(builder, "llvm.fabs.v32f32", FLOATS, x)


@instruction(vector(vector))
def rint(builder: Builder, x: Value) -> Value:
    return call(builder, "llvm.rint.v32f32", FLOATS, x)


@instruction(types.float32(vector))
def total(builder: Builder, x: Value) -> Value:
    summed = call(builder, "llvm.vector.reduce.fadd.v32f32", ir.FloatType(), ir.FloatType()(0), x)
    summed.fastmath.add("reassoc")
    return summed


@instruction(types.float32(vector))
def largest(builder: Builder, x: Value) -> Value:
    """By halves. LLVM's own reduction minds NaN, and so goes a lane at a time."""
    for half in (16, 8, 4, 2, 1):
        swapped = builder.shuffle_vector(x, x, WORDS([lane ^ half for lane in range(LANES)]))
        x = maximum(builder, x, swapped)
    return builder.extract_element(x, I32(0))


@instruction(vector(vector, types.int32, types.int32))
def only_lanes(builder: Builder, x: Value, start: Value, end: Value) -> Value:
    """Minus infinity outside the lanes from `start` up to `end`."""
    lane = WORDS(list(range(LANES)))
    after = builder.icmp_signed(">=", lane, repeated(builder, start))
    before = builder.icmp_signed("<", lane, repeated(builder, end))
    return builder.select(builder.and_(after, before), x, FLOATS(float("-inf")))


@instruction(vector(vector, vector))
def _raise_exponent(builder: Builder, x: Value, by: Value) -> Value:
    """By the whole number in the lowest bits of `by`."""
    exponent = builder.shl(builder.bitcast(by, WORDS), WORDS(23))
    return builder.bitcast(builder.add(builder.bitcast(x, WORDS), exponent), FLOATS)


@kernel
def exp2(x: Vector) -> Vector:
    """For x up to 127, to one part in 10,000. NaN stays NaN."""
    x = maximum(splat(-100), x)
    shifted = x + _ROUNDER
    part = x - (shifted - _ROUNDER)
    cubic = (
        (part * 0.0550891 + 0.2426071) * part + 0.6932764
    ) * part + 0.9999288  # fitted to 2**part
    return _raise_exponent(cubic, shifted)


@kernel
def silu(x: Vector) -> Vector:
    return x / (exp2(maximum(splat(-80), x) * -LOG2_E) + 1)
