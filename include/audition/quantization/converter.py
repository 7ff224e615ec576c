"""From one tensor of the source to the tensors that stand for it in the artifact."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import torch
from torch import Tensor

from audition.checkpoints.compressed import Kind, Quantized, Scheme, quantization_config, quantize
from audition.checkpoints.families import family_of
from audition.checkpoints.layout import HEAD, Layout
from audition.errors import Rejected
from audition.quantization import gpt2
from audition.quantization.chunks import chunks, joined, moved
from audition.quantization.recipe import Recipe
from audition.quantization.smoothing import Smoother
from audition.submission.profiles import Profile


class Source(Protocol):
    """A model's tensors, under the names of its layout."""

    @property
    def config(self) -> dict[str, Any]: ...

    @property
    def is_tied(self) -> bool: ...

    def sizes(self) -> Iterator[tuple[str, int]]:
        """Each distinct tensor's name and number of values."""

    def slabs(self, name: str) -> Iterator[Tensor]:
        """A tensor in runs of rows."""

    def __getitem__(self, name: str) -> Tensor: ...


class Converter:
    """Changes nothing, as the profile `none` asks."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def sizes(self) -> Iterator[tuple[str, int]]:
        return self.source.sizes()

    def convert(self, name: str) -> dict[str, Tensor]:
        # A pickle's tensors may share memory, which those of a safetensors file cannot.
        return {name: finite(name, self.source[name]).clone()}

    def config(self) -> dict[str, Any]:
        tied = {"tie_word_embeddings": self.source.is_tied} if family_of(self.source.config) else {}
        return self.source.config | tied


class Quantizer(Converter):
    def __init__(self, source: Source, profile: Profile, device: str) -> None:
        super().__init__(source)
        self.layout, self.device = Layout(source.config), device
        self.recipe = Recipe(self.layout, profile)
        # float16 has too little range for a model that was not trained in it.
        self.dtype = torch.float16 if source.config["dtype"] == "float16" else torch.bfloat16
        self._is_gpt2 = self.layout.family.attention == "gpt2"
        self._smoother = Smoother(self.layout, self._read, device) if self.recipe.rotates else None

    def sizes(self) -> Iterator[tuple[str, int]]:
        if self._smoother:
            return ((name, self.layout.slots[name].size) for name in self.layout.streaming_order)
        return super().sizes()

    def convert(self, name: str) -> dict[str, Tensor]:
        if name in (self.layout.embedding, HEAD):  # the largest by far, and never quantized
            slabs = (moved(slab, self.device) for slab in self.source.slabs(name))
            table = self._cast(name, slabs, self.layout.slots[name].shape[0])
            return dict(self.renamed(name, table))
        scheme = self.scheme(name)
        tensors: dict[str, Tensor] = {}
        for new_name, part in self.renamed(name, self._read(name)):
            if scheme:
                tensors |= self._quantize(name, part, scheme).tensors(new_name)
            else:
                tensors[new_name] = self._cast(name, [part], len(part))
        return tensors

    def config(self) -> dict[str, Any]:
        schemes = {
            new_name.removesuffix(".weight"): self.scheme(name)
            for name, slot in self.layout.slots.items()
            if slot.role not in ("gain", "other")
            for new_name in (gpt2.opt_names(name) if self._is_gpt2 else [name])
        }
        config = self.source.config
        return (gpt2.opt_config(config) if self._is_gpt2 else config) | {
            "dtype": str(self.dtype).removeprefix("torch."),
            "tie_word_embeddings": not self._smoother and self.source.is_tied,
            "quantization_config": quantization_config(schemes),
        }

    def scheme(self, name: str) -> Scheme | None:
        if not (slot := self.recipe.quantized.get(name)):
            return None
        kind: Kind = "fp8" if self.recipe.profile == Profile.FP8 else "int8"
        group_size = self.recipe.group_size if self.recipe.is_grouped(slot) else None
        return Scheme("int4" if self.recipe.bits == 4 else kind, group_size)

    def renamed(self, name: str, weight: Tensor) -> Iterable[tuple[str, Tensor]]:
        return gpt2.opt_tensors(name, weight) if self._is_gpt2 else [(name, weight)]

    def _read(self, name: str) -> Tensor:
        weight = moved(self.source[name], self.device)
        # A gain is checked before it is folded, or another tensor would take the blame.
        return finite(name, weight) if self.layout.slots[name].role == "gain" else weight

    def _chunks(self, name: str, weight: Tensor) -> Iterable[Tensor]:
        slot = self.layout.slots[name]
        return self._smoother.chunks(slot, weight) if self._smoother else chunks(weight)

    def _quantize(self, name: str, weight: Tensor, scheme: Scheme) -> Quantized:
        parts = (quantize(rows, scheme, self.dtype) for rows in self._chunks(name, weight))
        stored, scales = joined(((part.stored, part.scales) for part in parts), len(weight))
        return Quantized(scheme, stored, finite(name, scales))  # one bad value spoils its scale

    def _cast(self, name: str, slabs: Iterable[Tensor], length: int) -> Tensor:
        parts = (rows for slab in slabs for rows in self._chunks(name, slab))
        return joined(([finite(name, rows.to(self.dtype))] for rows in parts), length)[0]


def finite(name: str, tensor: Tensor) -> Tensor:
    can_fail = tensor.is_floating_point() and tensor.numel()
    if can_fail and not torch.stack(tensor.aminmax()).isfinite().all():
        raise Rejected(
            f"{name} holds NaN or infinite values.",
            "Training diverged, or a cast to float16 overflowed: submit an earlier checkpoint.",
        )
    return tensor
