"""A checkpoint's tensors, one at a time, while the rest of its files are still arriving."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property

import torch
from torch import Tensor

from audition.checkpoints.adapter import changes, parse_adapter
from audition.checkpoints.checkpoint import Checkpoint
from audition.checkpoints.contents import read_object
from audition.checkpoints.families import family_of
from audition.checkpoints.layout import HEAD, Layout
from audition.checkpoints.merge import merge
from audition.checkpoints.origin import Origin
from audition.checkpoints.saved import SavedTensors
from audition.checkpoints.sources import Sources

SLAB_ROWS = 8192
FILES_IN_FLIGHT = 2
"""Enough to keep a link busy. More would end together, with the converter idle till then."""


class Weights:
    """The model as submitted: under its canonical names, with its adapter merged in."""

    def __init__(self, checkpoint: Checkpoint, origins: list[Origin], pool: ThreadPoolExecutor):
        self.config = checkpoint.config
        self.layout = Layout(self.config) if family_of(self.config) else None
        self._changes = {}
        if checkpoint.base:
            self._adapter = parse_adapter(read_object(origins[1].fetch("adapter_config.json")))
            self._adapter_tensors = SavedTensors(origins[1], checkpoint.source, pool)
            self._changes = changes(self._adapter_tensors.sizes)
            self._share_trained_tokens()
        self._saved = SavedTensors(origins[0], checkpoint.parts[0], pool, self.layout)

    def __getitem__(self, name: str) -> Tensor:
        weight = self._saved[self._saved_name(name)]
        if name not in self._changes:
            return weight
        parts = {part: self._adapter_tensors[key] for part, key in self._changes[name].items()}
        is_transposed = self.config["model_type"] == "gpt2" and name != HEAD
        return merge(name, weight, parts, self._adapter, is_transposed)

    def slabs(self, name: str) -> Iterator[Tensor]:
        """A large tensor in runs of rows, of which only the latest stays in memory."""
        if name in self._changes:
            yield self[name]
            return
        for start in range(0, len(self[name]), SLAB_ROWS):
            yield self[name][start : start + SLAB_ROWS]

    def sizes(self) -> Iterator[tuple[str, int]]:
        """Each distinct tensor's name and number of values, in the order in which they arrive."""
        if not self.layout:
            yield from self._saved.sizes.items()
            return
        for name in self.layout.streaming_order:
            if name != HEAD or not self.is_tied:
                yield name, self.layout.slots[name].size

    @cached_property
    def is_tied(self) -> bool:
        """Whether the head is the embedding table. Training may have parted them."""
        if not self.layout or not self.layout.dimensions.tied:
            return False
        tables = (self.layout.embedding, HEAD)
        if all(name in self._saved for name in tables) or self._changes.keys() & tables:
            return torch.equal(self[tables[0]], self[tables[1]])
        return True

    def _share_trained_tokens(self) -> None:
        """peft saves them once for tied tables."""
        if not self.layout or not self.layout.dimensions.tied:
            return
        if rows := self._changes.get(self.layout.embedding, {}).get("rows"):
            self._changes.setdefault(HEAD, {})["rows"] = rows

    def _saved_name(self, name: str) -> str:
        """Tied tables may be saved under either name."""
        if self.layout and name not in self._saved:
            return self.layout.embedding if name == HEAD else HEAD
        return name


@contextmanager
def open_weights(sources: Sources, checkpoint: Checkpoint) -> Iterator[Weights]:
    pool = ThreadPoolExecutor(FILES_IN_FLIGHT)
    try:
        yield Weights(checkpoint, [sources.reopen(part) for part in checkpoint.parts], pool)
    finally:
        pool.shutdown(cancel_futures=True)
