"""From an artifact's folder to the best way of running it here."""

from functools import partial
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from audition.errors import Rejected
from audition.serving.engine.cuda.support import triton_can_run
from audition.serving.engine.generic import GenericModel, GenericRunner
from audition.serving.engine.kernels.compiling import can_run, done_marker
from audition.serving.engine.kernels.handover import fused_when_ready
from audition.serving.engine.kernels.packing import can_pack
from audition.serving.engine.paged import PagedRunner
from audition.serving.engine.pages import PAGE_TOKENS, PagePool, pages_for
from audition.serving.engine.plain import PlainLlama
from audition.serving.engine.scheduler import Runner
from audition.serving.engine.segments import PagedModel, prompt_segment
from audition.serving.engine.shape import Shape
from audition.serving.engine.weights import Weights

PREFILL_TOKENS = {"cpu": 256, "cuda": 2048}
CPU_RESIDENT_TOKENS = 4096
"""Host memory is shared with other programs, so prompts kept for reuse take no more than this."""


class Model(Protocol):
    def logits(self, token_ids: list[int]) -> Tensor:
        """[tokens, vocabulary]"""


def load_model(folder: Path, device: str, max_tokens: int = 512) -> Model:
    """For reading whole texts, with the arithmetic that a service here would start with."""
    config = read_config(folder)
    if not (shape := Shape.of(config)):
        return GenericModel(folder, config, device)
    kernels = device == "cuda" or (can_run() and done_marker().exists())
    return _WholeTexts(_paged_model(folder, shape, pages_for(max_tokens), device, kernels))


def load_runner(folder: Path, device: str, cache_tokens: int, kernels: bool = True) -> Runner:
    config = read_config(folder)
    if not (shape := Shape.of(config)):
        return GenericRunner(GenericModel(folder, config, device), cache_tokens)
    pages = cache_tokens // PAGE_TOKENS
    model = _paged_model(folder, shape, pages, device, kernels)
    resident = pages if device == "cuda" else pages_for(CPU_RESIDENT_TOKENS)
    return PagedRunner(model, PagePool(pages, resident), PREFILL_TOKENS[device])


def _paged_model(folder: Path, shape: Shape, pages: int, device: str, kernels: bool) -> PagedModel:
    weights = Weights(folder, shape, device)
    if kernels and device == "cpu" and can_run() and can_pack(shape, weights):
        return fused_when_ready(shape, partial(Weights, folder, shape), pages)
    if kernels and device == "cuda" and triton_can_run(shape, weights):
        from audition.serving.engine.cuda.card import Card
        from audition.serving.engine.cuda.model import TritonLlama

        model = TritonLlama(shape, weights, pages, Card.current())
        model.compile()
        return model
    return PlainLlama(shape, weights, pages)


def read_config(folder: Path) -> Any:
    from transformers import AutoConfig

    try:
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise Rejected(
            f"transformers cannot read the model's config.json: {str(error).splitlines()[0]}",
            "Use an architecture that transformers has built in.",
        ) from error


class _WholeTexts:
    def __init__(self, model: PagedModel) -> None:
        self._model = model

    @torch.inference_mode()
    def logits(self, token_ids: list[int]) -> Tensor:
        length = len(token_ids)
        pages = list(range(pages_for(length)))
        for page in pages:
            self._model.clear(page)
        return self._model.forward([prompt_segment(token_ids, pages, 0, length, length)])
