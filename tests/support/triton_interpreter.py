"""Running Triton kernels on the CPU. The interpreter's own bfloat16 and fp8 are incomplete."""

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

NARROW = {
    tl.bfloat16: (torch.bfloat16, torch.uint16),
    tl.float8e4nv: (torch.float8_e4m3fn, torch.uint8),
}


def widened(handle):
    if handle.dtype.scalar not in NARROW:
        return handle
    bits = torch.from_numpy(np.array(handle.data))
    return TensorHandle(bits.view(NARROW[handle.dtype.scalar][0]).float().numpy(), tl.float32)


def converted(handle, dtype):
    values = widened(handle).data
    if dtype not in NARROW:
        return TensorHandle(values.astype(interpreter._get_np_dtype(dtype)), dtype)
    number, bits = NARROW[dtype]
    return TensorHandle(torch.tensor(values).to(number).view(bits).numpy(), dtype)


def teach_narrow_floats(monkeypatch):
    dot, binary = InterpreterBuilder.create_dot, InterpreterBuilder.binary_op

    def narrow_binary(self, left, right, operation):
        if left.dtype.scalar not in NARROW:
            return binary(self, left, right, operation)
        return converted(binary(self, widened(left), widened(right), operation), left.dtype.scalar)

    lessons = {
        "binary_op": narrow_binary,
        "cast_impl": lambda self, x, dtype: converted(x, dtype.scalar),
        "create_fp_to_fp": lambda self, x, dtype, rounding: converted(x, dtype.scalar),
        "create_dot": lambda self, a, b, *rest: dot(self, widened(a), widened(b), *rest),
        "get_bf16": lambda self, x: converted(self.get_fp32(x), tl.bfloat16),
    }
    for name, method in lessons.items():
        monkeypatch.setattr(InterpreterBuilder, name, method, raising=False)
