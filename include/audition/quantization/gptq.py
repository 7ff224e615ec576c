"""int4 calibrated on chat text by optimum's GPTQ, and stored like any other int4."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from itertools import groupby
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from audition.checkpoints.compressed import quantize_with
from audition.errors import Blocked
from audition.quantization.chat_text import chat_tokens
from audition.quantization.converter import Quantizer, Source, finite
from audition.quantization.original import skeleton
from audition.serving.hardware import fastest_float
from audition.submission.profiles import Profile


class CalibratedQuantizer(Quantizer):
    """Calibration runs at once, a block at a time, with the whole model in host memory."""

    def __init__(self, source: Source, tokenizer_folder: Path, device: str) -> None:
        super().__init__(source, Profile.INT4_GPTQ, device)
        gptq = _optimum_gptq()
        chats = chat_tokens("calibration", tokenizer_folder, self.layout.dimensions)
        self._model = self._load()
        blocks = "transformer.h" if self.layout.family.attention == "gpt2" else "model.layers"
        with _quietly():
            self._scales = _calibrate(
                gptq,
                self._model,
                dataset=[
                    {"input_ids": [chat], "attention_mask": [[1] * len(chat)]} for chat in chats
                ],
                group_size=self.recipe.group_size,
                model_seqlen=max(map(len, chats)),
                block_name_to_quantize=blocks,
                modules_in_block_to_quantize=self._steps(f"{blocks}.0."),
            )

    def convert(self, name: str) -> dict[str, Tensor]:
        if not (scheme := self.scheme(name)):
            return super().convert(name)
        parts = list(self.renamed(name, finite(name, self._model.get_parameter(name).cpu())))
        scales = self._scales[name.removesuffix(".weight")].to("cpu", self.dtype).contiguous()
        tensors: dict[str, Tensor] = {}
        for (new_name, part), own in zip(parts, scales.chunk(len(parts)), strict=True):
            tensors |= quantize_with(part.contiguous(), own.clone(), scheme).tensors(new_name)
        return tensors

    def _load(self) -> Any:
        dtype = fastest_float(self.device)
        model = skeleton(self.source.config, dtype)
        weights = {name: finite(name, self.source[name]).to(dtype) for name in self.layout.slots}
        model.load_state_dict(weights, assign=True)
        return model

    def _steps(self, block: str) -> list[list[str]]:
        """A block's layers in order. Those that read the same input are calibrated together."""
        names = [name for name in self.recipe.quantized if name.startswith(block)]
        return [
            [name.removeprefix(block).removesuffix(".weight") for name in step]
            for _, step in groupby(names, lambda name: self.layout.slots[name].gain or name)
        ]


def _optimum_gptq() -> Any:
    try:
        with _quietly():
            import gptqmodel  # noqa: F401
            from optimum.gptq import GPTQQuantizer
    except ImportError as error:
        raise Blocked(
            f"int4-gptq needs {error.name}, which is not installed where models are quantized.",
            "Install Audition with its `gptq` extra there, or use the profile int4.",
        ) from None
    return GPTQQuantizer


def _calibrate(gptq: Any, model: nn.Module, **options: Any) -> dict[str, Tensor]:
    """Moves the model's weights onto a 4-bit grid, and returns each module's scales."""
    scales: dict[str, Tensor] = {}

    def keep_scales(model: nn.Module, quantizers: dict[str, tuple[Any, ...]]) -> None:
        scales.update({name: found[1] for name, found in quantizers.items()})

    quantizer = gptq(bits=4, sym=True, desc_act=False, **options)
    # Its last two steps swap in the layers of its own format.
    quantizer.pack_model, quantizer.post_init_model = keep_scales, lambda model: model
    quantizer.quantize_model(model)
    return scales


@contextmanager
def _quietly() -> Iterator[None]:
    """The libraries print banners and progress bars."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        yield
