"""A Llama-family checkpoint, a layer at a time, with matrices that share an input joined."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from audition.checkpoints.compressed import Quantized, Scheme, load_weights, quantize
from audition.errors import Rejected
from audition.serving.engine.shape import Shape

EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
BLOCK_ROWS = 2048


class Matrix(NamedTuple):
    weight: Tensor | Quantized
    """[out, in]"""
    bias: Tensor | None = None


@dataclass
class LayerWeights:
    attention_norm: Tensor
    qkv: Matrix
    head_norms: tuple[Tensor, Tensor] | None
    """Qwen3's, for queries and for keys."""
    out: Matrix
    mlp_norm: Tensor
    gate_up: Matrix
    down: Matrix


class Weights:
    """Each tensor is handed out once and forgotten, so its file's pages can leave memory."""

    def __init__(self, folder: Path, shape: Shape, device: str = "cpu") -> None:
        self._shape, self.device, self._unread = shape, device, load_weights(folder)
        formats = {
            (name.split(".")[-2], weight.scheme if isinstance(weight, Quantized) else None)
            for name, weight in self._unread.items()
            if name.endswith("_proj.weight")
        }
        self.schemes = {scheme for _, scheme in formats}
        self.is_uniform = len(formats) == len(dict(formats))
        """Whether each matrix has the same scheme in every layer."""
        table = HEAD if shape.tied and EMBEDDING not in self._unread else EMBEDDING
        self.embedding = self._plain(table, shape.vocabulary, shape.hidden)
        self.final_norm = self._vector("model.norm.weight", shape.hidden)
        exact = self.embedding.dtype == torch.float32 and self.schemes == {None}
        self.cache_dtype = torch.float32 if exact else torch.bfloat16

    def layer(self, index: int) -> LayerWeights:
        shape, at = self._shape, f"model.layers.{index}."
        attention, mlp = f"{at}self_attn.", f"{at}mlp."
        queries, keys = shape.heads * shape.head_dim, shape.kv_heads * shape.head_dim
        head_norms = None
        if f"{attention}q_norm.weight" in self._unread:
            q, k = (self._vector(f"{attention}{x}_norm.weight", shape.head_dim) for x in "qk")
            head_norms = q, k
        return LayerWeights(
            self._vector(f"{at}input_layernorm.weight", shape.hidden),
            self._joined(attention, shape.hidden, q_proj=queries, k_proj=keys, v_proj=keys),
            head_norms,
            self._joined(attention, queries, o_proj=shape.hidden),
            self._vector(f"{at}post_attention_layernorm.weight", shape.hidden),
            self._joined(mlp, shape.hidden, gate_proj=shape.inner, up_proj=shape.inner),
            self._joined(mlp, shape.inner, down_proj=shape.hidden),
        )

    def head(self) -> Matrix:
        """An int8 model's head is made int8 too, as every step reads all of it."""
        weight: Tensor | Quantized = self.embedding
        if not self._shape.tied:
            weight = self._take(HEAD, *self.embedding.shape)
        if Scheme("int8") in self.schemes and isinstance(weight, Tensor):
            blocks = weight.split(BLOCK_ROWS)
            weight = _stacked([quantize(rows, Scheme("int8"), torch.float32) for rows in blocks])
        return Matrix(weight)

    def _joined(self, prefix: str, columns: int, **rows: int) -> Matrix:
        weight = _stacked([self._take(f"{prefix}{x}.weight", n, columns) for x, n in rows.items()])
        if not any(f"{prefix}{name}.bias" in self._unread for name in rows):
            return Matrix(weight)
        biases = [self._vector(f"{prefix}{name}.bias", size) for name, size in rows.items()]
        return Matrix(weight, torch.cat(biases))

    def _vector(self, name: str, size: int) -> Tensor:
        return self._plain(name, size).to(torch.float32, copy=True)

    def _plain(self, name: str, *size: int) -> Tensor:
        return dequantized(self._take(name, *size))

    def _take(self, name: str, *size: int) -> Tensor | Quantized:
        if name not in self._unread or tuple(self._unread[name].shape) != size:
            raise misfit(name)
        return self._unread.pop(name).to(self.device)


def misfit(name: str) -> Rejected:
    return Rejected(
        f"The weight {name} is missing, or has another shape than config.json describes.",
        "Save the model again with save_pretrained, so that its config and weights agree.",
    )


def dequantized(weight: Tensor | Quantized, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return weight.dequantize(dtype) if isinstance(weight, Quantized) else weight


def _stacked(parts: list[Tensor | Quantized]) -> Tensor | Quantized:
    alike = [part for part in parts if isinstance(part, Quantized)]
    if len(alike) < len(parts) or len({part.scheme for part in alike}) > 1:
        return torch.cat([dequantized(part) for part in parts])
    stored, scales = [part.stored for part in alike], [part.scales for part in alike]
    return Quantized(alike[0].scheme, torch.cat(stored), torch.cat(scales))
