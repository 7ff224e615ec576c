"""The tensors in a source's weight files, each to be had as soon as its own file has arrived."""

import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from audition.checkpoints.checkpoint import PinnedSource
from audition.checkpoints.headers import read_headers
from audition.checkpoints.layout import Layout
from audition.checkpoints.origin import Origin
from audition.errors import Rejected


class WeightFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._unpickled: dict[str, Tensor] = {}
        try:
            if path.suffix == ".safetensors":
                safe_open(path, "pt")
            else:
                can_map = zipfile.is_zipfile(path)
                self._unpickled = torch.load(path, "cpu", weights_only=True, mmap=can_map)
        except (SafetensorError, RuntimeError, EOFError, OSError, pickle.UnpicklingError):
            raise Rejected(f"{path.name} is damaged.", "Save or upload it again.") from None

    def read(self, name: str) -> Tensor:
        if self._unpickled:
            return self._unpickled[name].detach().contiguous()
        # Mapped anew for each tensor, so that its pages are let go with it.
        tensor: Tensor = safe_open(self._path, "pt").get_tensor(name)
        return tensor


class SavedTensors:
    """With a layout, tensors have its names, and files are fetched in the order of their need."""

    def __init__(
        self,
        origin: Origin,
        source: PinnedSource,
        pool: ThreadPoolExecutor,
        layout: Layout | None = None,
    ) -> None:
        self.sizes: dict[str, int] = {}
        self._places: dict[str, tuple[str, str]] = {}
        for file, header in read_headers(origin, source.weight_files).items():
            for saved_name, info in header.tensors.items():
                name = layout.canonical(saved_name) if layout else saved_name
                self.sizes[name], self._places[name] = info.size, (file, saved_name)
        wanted = layout.streaming_order if layout else []
        files = [self._places[name][0] for name in wanted if name in self] + source.weight_files
        self._files = {file: pool.submit(_fetch, origin, file) for file in dict.fromkeys(files)}

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def __getitem__(self, name: str) -> Tensor:
        file, saved_name = self._places[name]
        return self._files[file].result().read(saved_name)


def _fetch(origin: Origin, file: str) -> WeightFile:
    return WeightFile(origin.fetch(file))
