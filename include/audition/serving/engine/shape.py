"""What the Llama family's members differ in."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from audition.serving.engine.family import is_paged
from audition.serving.engine.pages import PAGE_TOKENS

NO_WINDOW = 2**30


@dataclass(frozen=True)
class Shape:
    hidden: int
    inner: int
    heads: int
    kv_heads: int
    head_dim: int
    vocabulary: int
    tied: bool
    norm_epsilon: float
    windows: list[int]
    """For each layer, how many positions a token sees, itself included."""
    rope_frequencies: Tensor
    rope_scale: float

    @classmethod
    def of(cls, config: Any) -> Self | None:
        """From a transformers config, or None if it describes another architecture."""
        if not is_paged(config.to_dict()):
            return None
        heads = config.num_attention_heads
        head_dim = getattr(config, "head_dim", None) or config.hidden_size // heads
        return cls(
            config.hidden_size,
            config.intermediate_size,
            heads,
            config.num_key_value_heads,
            head_dim,
            config.vocab_size,
            config.tie_word_embeddings,
            config.rms_norm_eps,
            _windows(config),
            *_rope(config, head_dim),
        )

    @property
    def group(self) -> int:
        """How many heads share a key."""
        return self.heads // self.kv_heads

    def cache_size(self, pages: int) -> tuple[int, ...]:
        return len(self.windows), 2, pages, PAGE_TOKENS, self.kv_heads, self.head_dim


def _windows(config: Any) -> list[int]:
    window = getattr(config, "sliding_window", None) or NO_WINDOW
    if config.model_type.startswith("qwen"):
        return [window if kind == "sliding_attention" else NO_WINDOW for kind in config.layer_types]
    return [window if config.model_type == "mistral" else NO_WINDOW] * int(config.num_hidden_layers)


def _rope(config: Any, head_dim: int) -> tuple[Tensor, float]:
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    if (kind := config.rope_parameters["rope_type"]) != "default":
        return ROPE_INIT_FUNCTIONS[kind](config)
    return 1 / config.rope_parameters["rope_theta"] ** (torch.arange(0, head_dim, 2) / head_dim), 1
