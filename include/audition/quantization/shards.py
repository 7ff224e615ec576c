"""Writing a converted model as shards, several at a time, each handed on as it is finished."""

import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import save_file
from torch import Tensor

from audition.quantization.converter import Converter

SHARD_VALUES = 2**25
"""Few, since the last shards are uploaded when nothing else is left to do."""
MAX_WORKERS = 8

T = TypeVar("T")


def write_shards(converter: Converter, folder: Path, finished: Callable[[Path], None]) -> int:
    """Returns the size of the shards."""

    def write(number: int, tensors: dict[str, Tensor]) -> dict[str, str]:
        path = folder / f"model-{number:05}.safetensors"
        save_file(tensors, path, {"format": "pt"})
        path.chmod(folder.stat().st_mode & 0o666)  # safetensors makes it private to its owner
        finished(path)
        return dict.fromkeys(tensors, path.name)

    files = {
        name: file for shard in convert_in_shards(converter, write) for name, file in shard.items()
    }
    size = sum((folder / name).stat().st_size for name in set(files.values()))
    index = {"metadata": {"total_size": size}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))
    return size


def convert_in_shards(converter: Converter, use: Callable[[int, dict[str, Tensor]], T]) -> list[T]:
    """One shard a core, since the steps are too short for threads to share them."""

    def convert(number: int, names: list[str]) -> T:
        return use(number, {k: v for name in names for k, v in converter.convert(name).items()})

    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(min(threads, MAX_WORKERS), "", torch.set_num_threads, (1,))
    try:
        return list(pool.map(convert, count(1), _batches(converter.sizes())))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _batches(sizes: Iterable[tuple[str, int]]) -> Iterator[list[str]]:
    names: list[str] = []
    values = 0
    for name, size in sizes:
        if names and values + size > SHARD_VALUES:
            yield names
            names, values = [], 0
        names.append(name)
        values += size
    yield names
