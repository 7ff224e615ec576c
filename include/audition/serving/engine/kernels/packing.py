"""From an artifact's weights to the kernels' layout. Values are moved, and never rounded again."""

import numpy as np
import torch
from torch import Tensor

from audition.checkpoints.compressed import Quantized, Scheme
from audition.serving.engine.kernels.layout import (
    BF16,
    INT4,
    INT8,
    LANES,
    Array,
    Network,
    Packed,
    aligned,
)
from audition.serving.engine.shape import Shape
from audition.serving.engine.weights import Matrix, Weights

DOWN_GROUP = 128
"""The MLP's inner values have outliers, which spoil only the inputs that share their scale."""


def can_pack(shape: Shape, weights: Weights) -> bool:
    """Whether sizes are whole vectors, and every layer has the same one of the known formats."""
    whole = shape.hidden % LANES == shape.inner % LANES == shape.head_dim % (2 * LANES) == 0
    known = all(
        scheme in (None, Scheme("int8")) or scheme.kind == "int4" for scheme in weights.schemes
    )
    return whole and known and weights.is_uniform and weights.cache_dtype == torch.bfloat16


def pack_network(shape: Shape, weights: Weights) -> Network:
    layers = len(shape.windows)
    head = _allocate(matrix := weights.head(), 1, shape.hidden)
    _fill(head, 0, matrix)
    del matrix
    norms = np.zeros((layers + 1, 2, shape.hidden), np.float32)
    norms[layers] = weights.final_norm
    stacks: list[Packed] = []
    head_norms = []
    for index in range(layers):
        layer = weights.layer(index)
        matrices = [layer.qkv, layer.out, layer.gate_up, layer.down]
        groups = [shape.hidden, shape.heads * shape.head_dim, shape.hidden, DOWN_GROUP]
        stacks = stacks or [_allocate(m, layers, g) for m, g in zip(matrices, groups, strict=True)]
        for stack, matrix in zip(stacks, matrices, strict=True):
            _fill(stack, index, matrix, alternate=matrix is layer.gate_up)
        norms[index] = torch.stack([layer.attention_norm, layer.mlp_norm])
        head_norms += [norm.numpy() for norm in layer.head_norms or ()]
    qkv, out, gate_up, down = stacks
    return Network(
        qkv,
        out,
        gate_up,
        down,
        head,
        norms,
        np.array(head_norms, np.float32).reshape(layers, len(head_norms) // layers, shape.head_dim),
        np.array(shape.windows),
        shape.heads,
        shape.kv_heads,
        float(shape.norm_epsilon),
    )


def _allocate(matrix: Matrix, layers: int, input_group: int) -> Packed:
    weight = matrix.weight
    (outputs, inputs), kind, per_word, groups = weight.shape, BF16, 2, 1
    if isinstance(weight, Quantized):
        kind, per_word = (INT4, 8) if weight.scheme.kind == "int4" else (INT8, 4)
        groups = weight.scales.shape[1]
    panels = -(-outputs // LANES)
    return Packed(
        kind,
        aligned(np.int32, layers, panels, inputs // per_word, LANES),
        np.zeros((layers, panels, groups, LANES), np.float32),
        np.zeros((layers, panels, LANES), np.float32),
        inputs,
        input_group,
    )


def _fill(packed: Packed, layer: int, matrix: Matrix, alternate: bool = False) -> None:
    def put(target: Array, rows: Tensor) -> None:
        """[outputs, n] to [panels, n, 32]"""
        if missing := -len(rows) % LANES:
            rows = torch.cat([rows, rows.new_zeros(missing, rows.shape[1])])
        panels = rows.view(2 if alternate else 1, -1, LANES, rows.shape[1]).permute(1, 0, 3, 2)
        torch.from_numpy(target[layer]).view(panels.shape).copy_(panels)

    weight = matrix.weight
    if isinstance(weight, Quantized):
        put(packed.panels, weight.stored.view(torch.int32))
        put(packed.scales, weight.scales)
        if packed.kind == INT8:
            packed.panels[layer].view(np.uint8)[:] ^= 128
    else:
        put(packed.panels, weight.to(torch.bfloat16).view(torch.int32))
    if matrix.bias is not None:
        put(packed.bias, matrix.bias[:, None])
