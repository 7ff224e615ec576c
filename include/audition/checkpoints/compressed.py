"""The compressed-tensors format: how a quantized weight is rounded, packed, named and declared."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors.torch import load_file
from torch import Tensor

Kind = Literal["int8", "fp8", "int4"]

RANGES = {"int8": (-127, 127), "fp8": (-448, 448), "int4": (-8, 7)}


@dataclass(frozen=True)
class Scheme:
    """With groups, only weights are quantized. Without, activations are too, token by token."""

    kind: Kind
    group_size: int | None = None

    @property
    def format(self) -> str:
        if self.group_size:
            return "pack-quantized"
        return "float-quantized" if self.kind == "fp8" else "int-quantized"

    def config(self) -> dict[str, Any]:
        number = {
            "num_bits": 4 if self.kind == "int4" else 8,
            "type": "float" if self.kind == "fp8" else "int",
            "symmetric": True,
        }
        if self.group_size:
            grouped = {"strategy": "group", "group_size": self.group_size, "dynamic": False}
            return {"format": self.format, "weights": number | grouped, "input_activations": None}
        return {
            "format": self.format,
            "weights": number | {"strategy": "channel", "dynamic": False},
            "input_activations": number | {"strategy": "token", "dynamic": True},
        }


@dataclass(frozen=True)
class Quantized:
    """A weight of shape [out, in], as it is stored."""

    scheme: Scheme
    stored: Tensor
    """int8 or fp8 [out, in]; with groups, packed into int32 words."""
    scales: Tensor
    """[out, 1] or [out, groups]"""

    @property
    def shape(self) -> tuple[int, int]:
        rows, groups = self.scales.shape
        return rows, groups * (self.scheme.group_size or self.stored.shape[1])

    @property
    def values(self) -> Tensor:
        """int8 or fp8 [out, in]"""
        return unpack(self.stored, self.scheme.kind) if self.scheme.group_size else self.stored

    def to(self, device: str) -> "Quantized":
        return Quantized(self.scheme, self.stored.to(device), self.scales.to(device))

    def dequantize(self, dtype: torch.dtype = torch.float32) -> Tensor:
        groups = self.values.to(dtype).view(*self.scales.shape, -1)
        return groups.mul_(self.scales.to(dtype).unsqueeze(-1)).view(self.shape)

    def tensors(self, name: str) -> dict[str, Tensor]:
        """What a file holds in place of the weight called `name`."""
        if not self.scheme.group_size:
            return {name: self.stored, f"{name}_scale": self.scales}
        return {
            f"{name}_packed": self.stored,
            f"{name}_scale": self.scales,
            f"{name}_shape": torch.tensor(self.shape),
        }


def pack(values: Tensor, kind: Kind) -> Tensor:
    """int8 to words that hold each value made unsigned, the first in the lowest bits."""
    if kind == "int8":
        return (values ^ -128).view(torch.int32)
    pairs = (values + 8).view(torch.int16)
    return (pairs | (pairs >> 4)).to(torch.uint8).view(torch.int32)


def unpack(words: Tensor, kind: Kind) -> Tensor:
    if kind == "int8":
        return words.view(torch.int8) ^ -128
    pairs = words.view(torch.uint8).to(torch.int16)
    return ((pairs | (pairs << 4)) & 0x0F0F).view(torch.int8) - 8


def quantize(weight: Tensor, scheme: Scheme, dtype: torch.dtype = torch.bfloat16) -> Quantized:
    """Round to nearest. Scales are rounded to `dtype` first, since loaders cast them to it."""
    groups = weight.float().view(len(weight), -1, scheme.group_size or weight.shape[1])
    least, most = groups.amin(-1), groups.amax(-1)
    scales = (torch.maximum(most, -least) / -RANGES[scheme.kind][0]).clamp_min(1e-7)
    if scheme.kind == "int4":
        # A signed scale gives -8, which has no opposite, to the largest value.
        scales = scales.copysign(-least - most)
    return quantize_with(groups, scales.to(dtype), scheme)


def quantize_with(weight: Tensor, scales: Tensor, scheme: Scheme) -> Quantized:
    groups = weight.float().view(*scales.shape, -1)
    steps = (groups * scales.float().reciprocal().unsqueeze(-1)).flatten(1)
    steps.clamp_(*RANGES[scheme.kind])
    if scheme.kind == "fp8":
        return Quantized(scheme, steps.to(torch.float8_e4m3fn), scales)
    values = steps.round_().to(torch.int8)
    return Quantized(scheme, pack(values, scheme.kind) if scheme.group_size else values, scales)


def quantization_config(schemes: Mapping[str, Scheme | None]) -> dict[str, Any]:
    """The entry of config.json, from each linear module's scheme (None: left as it was).

    The modules share one scheme, except that experts may have one of their own.
    """
    used = list(dict.fromkeys(filter(None, schemes.values())))
    targets = ["Linear", r"re:.*\.experts\.\d+\..*"]
    return {
        "quant_method": "compressed-tensors",
        "quantization_status": "compressed",
        "format": used[0].format if len(used) == 1 else "mixed-precision",
        "config_groups": {
            f"group_{index}": scheme.config() | {"targets": [targets[index]]}
            for index, scheme in enumerate(used)
        },
        "ignore": [module for module, scheme in schemes.items() if not scheme],
    }


def load_weights(folder: Path, device: str = "cpu") -> dict[str, Tensor | Quantized]:
    """An artifact's weights, under the names that they had before they were quantized."""
    tensors: dict[str, Tensor] = {}
    for path in sorted(folder.glob("model*.safetensors")):
        tensors |= load_file(path, device)
    names = [key.removesuffix("_scale") for key in tensors if key.endswith(".weight_scale")]
    quantized = {name: _take(tensors, name) for name in names}
    return {**tensors, **quantized}


def _take(tensors: dict[str, Tensor], name: str) -> Quantized:
    scales = tensors.pop(f"{name}_scale")
    if name in tensors:
        stored = tensors.pop(name)
        return Quantized(Scheme("int8" if stored.dtype == torch.int8 else "fp8"), stored, scales)
    words, columns = tensors.pop(f"{name}_packed"), int(tensors.pop(f"{name}_shape")[1])
    kind: Kind = "int4" if columns == 8 * words.shape[1] else "int8"
    return Quantized(Scheme(kind, columns // scales.shape[1]), words, scales)
