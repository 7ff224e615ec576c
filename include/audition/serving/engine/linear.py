"""Matrix products on weights as they are stored. Activations come and go as float32."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from audition.checkpoints.compressed import Quantized
from audition.serving.engine.weights import Matrix
from audition.serving.hardware import cpu_has, fastest_float

Linear = Callable[[Tensor], Tensor]

WIDEN_VALUES = {"cpu": 2**20, "cuda": 2**27}
"""How much of a weight is widened at a time."""
CUDA_LEAST_ROWS = 32

_verdicts: dict[object, bool] = {}


def linear(matrix: Matrix, device: str) -> Linear:
    if isinstance(matrix.weight, Quantized):
        weight = matrix.weight.to(device)
        product = _native(weight, device) or _widening(weight, device)
    else:
        product = _plain(matrix.weight.to(device), device)
    if matrix.bias is None:
        return product
    bias = matrix.bias.to(device)
    return lambda x: product(x) + bias


def _plain(weight: Tensor, device: str) -> Linear:
    if weight.dtype != torch.float32:
        if fastest_float(device) == torch.float32:
            return _widening(weight, device)
        weight = weight.to(torch.bfloat16)
    return lambda x: functional.linear(x.to(weight.dtype), weight).float()


def _widening(weight: Tensor | Quantized, device: str) -> Linear:
    """Right on any device: widen a block of the weight, multiply, and let it go."""
    dtype, rows = fastest_float(device), max(WIDEN_VALUES[device] // weight.shape[1], 1)

    def block(start: int) -> Tensor:
        part = slice(start, start + rows)
        if isinstance(weight, Tensor):
            return weight[part].to(dtype)
        return Quantized(weight.scheme, weight.stored[part], weight.scales[part]).dequantize(dtype)

    def product(x: Tensor) -> Tensor:
        x, starts = x.to(dtype), range(0, weight.shape[0], rows)
        return torch.cat([functional.linear(x, block(start)) for start in starts], -1).float()

    return product


def _native(weight: Quantized, device: str) -> Linear | None:
    """Torch's own product for the format, if it gives the right answer here.

    Which devices and shapes these take is partly undocumented, so each shape is tried once.
    """
    kind, key = weight.scheme.kind, (weight.scheme, weight.shape, device)
    if kind == "int8" and weight.scheme.group_size:
        return None
    if device == "cpu" and (kind == "fp8" or (kind == "int8" and not cpu_has("avx512_vnni"))):
        return None  # torch has only slow reference loops for these
    build = {"int8": _int8, "fp8": _fp8, "int4": _int4}[kind]
    if key not in _verdicts:
        probe = torch.arange(3.0 * weight.shape[1], device=device).sin().view(3, -1)
        expected = _widening(weight, device)(probe)
        try:
            _verdicts[key] = bool((build(weight)(probe) - expected).norm() <= expected.norm() / 10)
        except RuntimeError:
            _verdicts[key] = False
    return build(weight) if _verdicts[key] else None


def _int8(weight: Quantized) -> Linear:
    values, scales = weight.stored.T, weight.scales.float().T
    rounds_twice = _meets_outliers(weight)

    def multiply(rounded: Tensor) -> Tensor:
        rows, rounded = len(rounded), rounded.to(torch.int8)
        if rounded.is_cuda and rows < CUDA_LEAST_ROWS:
            rounded = functional.pad(rounded, (0, 0, 0, CUDA_LEAST_ROWS - rows))
        return torch._int_mm(rounded, values)[:rows].float()

    def product(x: Tensor) -> Tensor:
        steps, step = _by_token(x, 127)
        rounded = steps.round()
        if not rounds_twice:
            return multiply(rounded).mul_(step).mul_(scales)
        # What rounding left over is at most half a step, and is rounded in 127ths of that.
        rest = steps.sub_(rounded).mul_(254).round_()
        coarse, fine = multiply(torch.cat([rounded, rest])).chunk(2)
        return coarse.add_(fine, alpha=1 / 254).mul_(step).mul_(scales)

    return product


def _meets_outliers(weight: Quantized) -> bool:
    """An MLP's last matrix, which narrows, reads a few values that dwarf the rest of a token's."""
    return weight.shape[1] > weight.shape[0]


def _fp8(weight: Quantized) -> Linear:
    values, scales = weight.stored.T, weight.scales.float().view(1, -1)

    def product(x: Tensor) -> Tensor:
        steps, step = _by_token(x, 448)
        rounded = steps.to(torch.float8_e4m3fn)
        return torch._scaled_mm(
            rounded, values, step, scales, out_dtype=torch.bfloat16, use_fast_accum=True
        ).float()

    return product


def _int4(weight: Quantized) -> Linear:
    values, group = weight.values + 8, weight.scheme.group_size
    if values.is_cuda:
        pairs = (values[:, ::2].view(torch.uint8) << 4) | values[:, 1::2].view(torch.uint8)
        packed = torch.ops.aten._convert_weight_to_int4pack(pairs, 8)
        multiply = torch.ops.aten._weight_int4pack_mm
    else:
        packed = torch.ops.aten._convert_weight_to_int4pack_for_cpu(values.int(), 1)
        multiply = torch.ops.aten._weight_int4pack_mm_for_cpu
    scales = weight.scales.T.to(torch.bfloat16)
    scales_and_zeros = torch.stack([scales, torch.zeros_like(scales)], -1).contiguous()
    return lambda x: multiply(x.to(torch.bfloat16), packed, group, scales_and_zeros).float()


def _by_token(x: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """Each row in steps of its own size, and those sizes."""
    step = (x.abs().amax(-1, keepdim=True) / largest).clamp_min(1e-30)
    return x / step, step
