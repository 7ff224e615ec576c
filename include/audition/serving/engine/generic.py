"""Every other architecture, through transformers. Requests take turns; each has one prefill."""

from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from audition.checkpoints.architecture import UNUSED_TENSORS
from audition.checkpoints.compressed import Quantized, load_weights
from audition.errors import Rejected
from audition.serving.engine.experts import take_experts
from audition.serving.engine.generation import Generation
from audition.serving.engine.linear import linear
from audition.serving.engine.weights import Matrix, dequantized, misfit


class GenericModel:
    def __init__(self, folder: Path, config: Any, device: str) -> None:
        from transformers import AutoModelForCausalLM

        vars(config).pop("quantization_config", None)
        weights = load_weights(folder)
        dtypes = {getattr(weight, "dtype", None) for weight in weights.values()}
        dtype = torch.bfloat16 if dtypes & {None, torch.bfloat16, torch.float16} else torch.float32
        experts = take_experts(weights, config, device)
        with torch.device("meta"):
            skeleton = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
        linears = {name for name, each in skeleton.named_modules() if type(each) is nn.Linear}
        # Quantized linear layers stay as they are, so transformers gets placeholders for them.
        kept = {
            name: weight
            for name in linears
            if isinstance(weight := weights.get(f"{name}.weight"), Quantized)
        }
        for name, weight in kept.items():
            weights[f"{name}.weight"] = torch.zeros(1, dtype=dtype).expand(weight.shape)
        self._model = _load(type(skeleton), config, weights, dtype)
        for name, weight in kept.items():
            bias = self._model.get_submodule(name).bias
            self._model.set_submodule(name, _QuantizedLinear(Matrix(weight, bias), device))
        for name, module in experts.items():
            self._model.set_submodule(name, module, strict=True)
        self._model.to(device)
        takes = signature(self._model.forward).parameters
        self._last_only = {"logits_to_keep": 1} if "logits_to_keep" in takes else {}

    @torch.inference_mode()
    def logits(self, token_ids: list[int]) -> Tensor:
        tokens = torch.tensor([token_ids], device=self._model.device)
        logits: Tensor = self._model(tokens, use_cache=False).logits[0].float()
        return logits

    def next_logits(self, tokens: list[list[int]], cache: Any) -> tuple[Tensor, Any]:
        ids = torch.tensor(tokens, device=self._model.device)
        output = self._model(ids, cache=cache, use_cache=True, **self._last_only)
        cache = output.get("cache")
        return output.logits[:, -1].float(), cache if hasattr(cache, "reorder_cache") else None


@dataclass
class _State:
    cache: Any = None
    """Stays None for a model that has no such cache, which then reads everything at each step."""
    rows: dict[int, int] | None = None
    """Each candidate's row in the cache."""


class GenericRunner:
    def __init__(self, model: GenericModel, capacity_tokens: int) -> None:
        self._model, self._capacity_tokens = model, capacity_tokens
        self._states: dict[Generation, _State] = {}

    def can_hold(self, generation: Generation) -> bool:
        return _tokens(generation) <= self._capacity_tokens

    def admit(self, generation: Generation) -> bool:
        if fits := sum(map(_tokens, [generation, *self._states])) <= self._capacity_tokens:
            self._states[generation] = _State()
        return fits

    def release(self, generation: Generation) -> None:
        del self._states[generation]

    def step(self, generations: list[Generation]) -> dict[Generation, Tensor]:
        return {each: self._step(each, self._states[each]) for each in generations}

    def _step(self, generation: Generation, state: _State) -> Tensor:
        live = generation.live
        if state.rows is None:
            logits, state.cache = self._model.next_logits([generation.prompt], None)
            state.rows = {candidate.index: 0 for candidate in live}
            return logits
        if state.cache is None:
            return self._model.next_logits([generation.prompt + c.tokens for c in live], None)[0]
        if generation.written == 1 or len(live) < len(state.rows):
            state.cache.reorder_cache(torch.tensor([state.rows[each.index] for each in live]))
            state.rows = {candidate.index: row for row, candidate in enumerate(live)}
        logits, state.cache = self._model.next_logits([c.tokens[-1:] for c in live], state.cache)
        return logits


class _QuantizedLinear(nn.Module):
    def __init__(self, matrix: Matrix, device: str) -> None:
        super().__init__()
        self._matrix, self._device, self._product = matrix, device, linear(matrix, device)
        self.bias = matrix.bias

    @property
    def weight(self) -> Tensor:
        """For the few architectures that read a layer's weight without calling it."""
        return dequantized(self._matrix.weight).to(self._device)

    def forward(self, x: Tensor) -> Tensor:
        return self._product(x.flatten(0, -2).float()).to(x.dtype).view(*x.shape[:-1], -1)


def _load(
    kind: Any, config: Any, weights: dict[str, Tensor | Quantized], dtype: torch.dtype
) -> Any:
    from transformers import logging

    logging.disable_progress_bar()
    model, report = kind.from_pretrained(
        None,
        config=config,
        state_dict={name: dequantized(weight, dtype) for name, weight in weights.items()},
        dtype=dtype,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    if wrong := [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]:
        raise misfit(min(wrong))
    if extra := [name for name in report["unexpected_keys"] if not UNUSED_TENSORS.fullmatch(name)]:
        raise Rejected(
            f"config.json has no place for the weight {min(extra)}.",
            "Save the model again with save_pretrained, so that its config and weights agree.",
        )
    return model


def _tokens(generation: Generation) -> int:
    return generation.width * (len(generation.prompt) + generation.max_tokens)
