"""How kernels, and the single instructions that they are made of, are declared to numba."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

F = TypeVar("F", bound=Callable[..., Any])
Builder = Any
Value = Any
Pointer = Any

I32 = ir.IntType(32)
floats, words, halves = map(types.CPointer, (types.float32, types.int32, types.uint16))

_compile: Any = njit
_intrinsic: Any = intrinsic


def kernel(function: F) -> F:
    """Compiled into the kernels that call it. It cannot allocate, and checks no bounds."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    # A real call would copy each field of each array in its arguments, hundreds of words in all.
    compiled: F = _compile(function, forceinline=True, error_model="numpy", **options)
    return compiled


def instruction(signature: Any, name: Any = None) -> Callable[[Callable[..., Value]], Any]:
    """Lets kernels call `emit(builder, *values)` without its builder, as `name` if one is given."""

    def declare(emit: Callable[..., Value]) -> Any:
        def lower(context: Any, builder: Builder, _: Any, values: list[Value]) -> Value:
            made = emit(builder, *values)
            return context.get_dummy_value() if made is None else made

        key = name or emit
        typing = type("Typing", (ConcreteTemplate,), {"key": key, "cases": [signature]})
        infer_global(key, types.Function(typing))
        lower_builtin(key, *signature.args)(lower)
        return emit

    return declare


def call(builder: Builder, name: str, result: Any, *values: Value) -> Value:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


@contextmanager
def rolled_loop(builder: Builder, count: Value) -> Iterator[Value]:
    """A loop of one pass or more. LLVM may not unroll it, which would spill the registers."""
    before, body = builder.block, builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(count.type)
    yield index
    following, after = builder.add(index, count.type(1)), builder.append_basic_block()
    index.add_incoming(count.type(0), before)
    index.add_incoming(following, builder.block)
    again = builder.cbranch(builder.icmp_signed("<", following, count), body, after)
    module, hint = builder.module, builder.module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, hint)  # a loop's metadata starts with itself
    again.set_metadata("llvm.loop", loop)
    builder.position_at_end(after)


def _at(_: Any, array: Any, *indices: Any) -> Any:
    """A pointer to `array[indices]`, or to its first element."""

    def lower(context: Any, builder: Builder, _: Any, values: list[Value]) -> Value:
        given = cgutils.unpack_tuple(builder, values[1])
        given += [context.get_constant(types.intp, 0)] * (array.ndim - len(given))
        held = context.make_array(array)(context, builder, values[0])
        return cgutils.get_item_pointer(context, builder, array, held, given)

    taken = types.StarArgTuple.from_types([types.intp] * len(indices))
    return types.CPointer(array.dtype)(array, taken), lower


at = _intrinsic(_at)

for _pointer in (floats, words, halves):
    instruction(_pointer(_pointer, types.intp), operator.add)(lambda b, p, n: b.gep(p, [n]))


@instruction(halves(words))
def as_halves(builder: Builder, pointer: Value) -> Value:
    return builder.bitcast(pointer, ir.IntType(16).as_pointer())
