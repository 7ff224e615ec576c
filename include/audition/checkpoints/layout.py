"""Every tensor that a config calls for: its shape, and how it is wired to the others."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from audition.checkpoints.families import FAMILIES, dimensions_of

HEAD = "lm_head.weight"

Space = Literal["residual", "values", "neurons"]


@dataclass(frozen=True)
class Slot:
    shape: tuple[int, ...]
    role: Literal["linear", "expert", "router", "head", "gain", "other"] = "other"
    """A gain is the weight of a norm that feeds linear layers."""
    rows: Space | None = None
    """What the rows are coordinates of. In a fused projection, that is its last rows."""
    columns: Space | None = None
    gain: str | None = None
    """The name of the gain that its input has been multiplied by."""
    mlp: tuple[str, ...] = ()
    """The weights that its neurons belong to: gate and up, which may be fused, then down."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Layout:
    """Slots by name, in the order of a forward pass. The head is there even when it is tied."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.family = FAMILIES[config["model_type"]]
        self.dimensions = dimensions_of(config)
        self.slots: dict[str, Slot] = {}
        self._has_layer_norms = self.family.attention in ("phi", "gpt2")
        self._root = "transformer" if self.family.attention == "gpt2" else "model"
        table = "wte" if self.family.attention == "gpt2" else "embed_tokens"
        self.embedding = f"{self._root}.{table}.weight"
        shape = (self.dimensions.vocabulary, self.dimensions.width)
        self.slots[self.embedding] = Slot(shape, columns="residual")
        gain = self._gpt2() if self.family.attention == "gpt2" else self._decoder()
        self._reader("lm_head", shape[0], gain, self.family.attention == "phi", role="head")

    @property
    def num_parameters(self) -> int:
        tied = self.slots[HEAD].size if self.dimensions.tied else 0
        return sum(slot.size for slot in self.slots.values()) - tied

    @property
    def streaming_order(self) -> list[str]:
        """The head moves to the middle, with its gain.

        Last, nothing would overlap its upload. Early, it would be in memory beside the embeddings.
        """
        moved = [str(self.slots[HEAD].gain), HEAD]
        others = [name for name in self.slots if name not in moved]
        return others[: len(others) // 2] + moved + others[len(others) // 2 :]

    def canonical(self, name: str) -> str:
        """A saved name without the wrappers of training, and with the prefix of the full model."""
        name = re.sub(r"(?:^|(?<=\.))(?:_orig_mod|module|_checkpoint_wrapped_module)\.", "", name)
        return f"{self._root}.{name}" if f"{self._root}.{name}" in self.slots else name

    def _decoder(self) -> str:
        for index in range(self.dimensions.layers):
            layer = f"model.layers.{index}"
            gain = self._norm(f"{layer}.input_layernorm")
            self._attention(f"{layer}.self_attn", gain)
            if self.family.mlp != "phi":
                gain = self._norm(f"{layer}.post_attention_layernorm")
            if self.family.output_norms:
                gain = self._norm(f"{layer}.pre_feedforward_layernorm")
                self._norm(f"{layer}.post_feedforward_layernorm")
            self._mlp(layer, index, gain)
        return self._norm("model.final_layernorm" if self._has_layer_norms else "model.norm")

    def _attention(self, name: str, gain: str) -> None:
        size, is_phi = self.dimensions, self.family.attention == "phi"
        bias = is_phi or size.attention_bias
        if self.family.attention == "fused":
            rows = size.query_width + 2 * size.value_width
            self._reader(f"{name}.qkv_proj", rows, gain, rows="values")
        else:
            qkv_bias = bias or self.family.qkv_bias
            self._reader(f"{name}.q_proj", size.query_width, gain, qkv_bias)
            self._reader(f"{name}.k_proj", size.value_width, gain, qkv_bias)
            self._reader(f"{name}.v_proj", size.value_width, gain, qkv_bias, rows="values")
        if self.family.qk_norm or (is_phi and size.qk_layernorm):
            for part in ("q_layernorm", "k_layernorm") if is_phi else ("q_norm", "k_norm"):
                self._add(f"{name}.{part}", Slot((size.head_width,)), is_phi)
        output = f"{name}.dense" if is_phi else f"{name}.o_proj"
        self._writer(output, size.query_width, bias, columns="values")

    def _mlp(self, layer: str, index: int, gain: str) -> None:
        size, kind = self.dimensions, self.family.mlp
        inner, gated = size.inner_width, ("gate_proj", "up_proj", "down_proj")
        if kind == "mixtral":
            self._experts(f"{layer}.block_sparse_moe", ("w1", "w3", "w2"), gain)
        elif index in size.expert_layers:
            self._experts(f"{layer}.mlp", gated, gain)
        elif kind == "fused":
            self._feed_forward(f"{layer}.mlp", ("gate_up_proj", "down_proj"), inner, gain)
        elif kind == "phi":
            self._feed_forward(f"{layer}.mlp", ("fc1", "fc2"), inner, gain, bias=True)
        else:
            self._feed_forward(f"{layer}.mlp", gated, inner, gain, bias=size.mlp_bias)

    def _experts(self, name: str, parts: tuple[str, ...], gain: str) -> None:
        inner = self.dimensions.expert_width
        self._reader(f"{name}.gate", self.dimensions.experts, gain, role="router")
        for expert in range(self.dimensions.experts):
            self._feed_forward(f"{name}.experts.{expert}", parts, inner, gain, role="expert")

    def _feed_forward(
        self, name: str, parts: tuple[str, ...], inner: int, gain: str, **options: Any
    ) -> None:
        *readers, writer = (f"{name}.{part}" for part in parts)
        size = 2 * inner if self.family.mlp == "fused" else inner
        mlp = tuple(f"{name}.{part}.weight" for part in parts)
        for gate in readers[:-1]:
            self._reader(gate, size, gain, **options)
        self._reader(readers[-1], size, gain, rows="neurons", mlp=mlp, **options)
        self._writer(writer, inner, columns="neurons", mlp=mlp, **options)

    def _gpt2(self) -> str:
        """Its linear layers are stored as [in, out]."""
        width, inner = self.dimensions.width, self.dimensions.inner_width
        self.slots["transformer.wpe.weight"] = Slot((self.dimensions.context, width))
        for index in range(self.dimensions.layers):
            layer = f"transformer.h.{index}"
            self._norm(f"{layer}.ln_1")
            self._norm(f"{layer}.ln_2")
            for part, shape in {
                "attn.c_attn": (width, 3 * width),
                "attn.c_proj": (width, width),
                "mlp.c_fc": (width, inner),
                "mlp.c_proj": (inner, width),
            }.items():
                self.slots[f"{layer}.{part}.weight"] = Slot(shape, "linear")
                self.slots[f"{layer}.{part}.bias"] = Slot(shape[1:])
        return self._norm("transformer.ln_f")

    def _norm(self, name: str) -> str:
        self._add(name, Slot((self.dimensions.width,), "gain"), self._has_layer_norms)
        return f"{name}.weight"

    def _reader(self, name: str, size: int, gain: str, bias: bool = False, **wiring: Any) -> None:
        slot = Slot((size, self.dimensions.width), "linear", columns="residual", gain=gain)
        self._add(name, replace(slot, **wiring), bias)

    def _writer(self, name: str, size: int, bias: bool = False, **wiring: Any) -> None:
        slot = Slot((self.dimensions.width, size), "linear", rows="residual")
        self._add(name, replace(slot, **wiring), bias)

    def _add(self, name: str, slot: Slot, bias: bool) -> None:
        self.slots[f"{name}.weight"] = slot
        if bias:
            self.slots[f"{name}.bias"] = Slot(slot.shape[:1], rows=slot.rows, mlp=slot.mlp)
