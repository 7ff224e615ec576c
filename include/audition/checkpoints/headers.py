"""The names, shapes and dtypes in a weight file, read from its first bytes."""

import io
import json
import math
import pickle
import pickletools
import struct
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from audition.checkpoints.origin import Origin
from audition.errors import Rejected

PARALLEL_READS = 16
FIRST_READ_BYTES = 2**17
MAX_HEADER_BYTES = 2**24
MAX_PICKLE_BYTES = 2**21
FLOAT_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4}
_DTYPES = {
    **{"F16": "float16", "BF16": "bfloat16", "F32": "float32"},
    **{"HalfStorage": "float16", "BFloat16Storage": "bfloat16", "FloatStorage": "float32"},
}


@dataclass(frozen=True)
class TensorInfo:
    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Header:
    tensors: dict[str, TensorInfo]
    file_bytes: int


def read_headers(origin: Origin, names: Sequence[str]) -> dict[str, Header]:
    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        return dict(zip(names, pool.map(partial(_read_header, origin), names), strict=True))


def _read_header(origin: Origin, name: str) -> Header:
    is_safetensors = name.endswith(".safetensors")
    start, size = origin.read_start(name, FIRST_READ_BYTES if is_safetensors else MAX_PICKLE_BYTES)
    if start.startswith(b"version https://git-lfs"):
        raise Rejected(f"{name} is a Git LFS pointer, not the weights.", "Run `git lfs pull`.")
    try:
        tensors, needed = _safetensors(origin, name, start) if is_safetensors else _pickled(start)
    except _ForeignObject as error:
        raise Rejected(
            f"{name} holds a pickled {error}, and only weights are ever loaded.",
            "Save the model with save_pretrained, as safetensors.",
        ) from None
    except _PARSING_ERRORS:
        raise Rejected(
            f"{name} is damaged, or is not a file of weights.", "Save or upload it again."
        ) from None
    if size < needed or (is_safetensors and size > needed):
        raise Rejected(
            f"{name} has {size:,} bytes where its header describes {needed:,}.",
            "It was cut short or damaged: copy or upload it again.",
        )
    return Header(tensors, size)


def _info(shape: Any, dtype: str) -> TensorInfo:
    return TensorInfo(tuple(map(int.__index__, shape)), _DTYPES.get(dtype, dtype))


def _safetensors(origin: Origin, name: str, start: bytes) -> tuple[dict[str, TensorInfo], int]:
    end = 8 + struct.unpack_from("<Q", start)[0]
    if end > MAX_HEADER_BYTES:
        raise ValueError(end)
    if end > len(start):
        start, _ = origin.read_start(name, end)
    entries = json.loads(start[8:end])
    entries.pop("__metadata__", None)
    tensors = {key: _info(entry["shape"], entry["dtype"]) for key, entry in entries.items()}
    return tensors, end + max(entry["data_offsets"][1] for entry in entries.values())


class _ForeignObject(Exception):
    pass


_PARSING_ERRORS = (
    *(ValueError, TypeError, LookupError, AttributeError, RecursionError),
    *(EOFError, struct.error, pickle.UnpicklingError),
)


class _Outline(pickle.Unpickler):
    """Reads a state dict as descriptions of its tensors. It imports and runs nothing."""

    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data))
        self.storage_bytes: dict[str, int] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name.endswith("Storage"):
            return name
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda dtype, _offset, shape, *_: _info(shape, dtype)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
        raise _ForeignObject(f"{module}.{name}"[:100])

    def persistent_load(self, saved: Any) -> Any:
        _, dtype, key, _, count, *_ = saved
        self.storage_bytes[key] = int(count) * FLOAT_BYTES.get(_DTYPES.get(dtype, ""), 1)
        return dtype


def _pickled(start: bytes) -> tuple[dict[str, TensorInfo], int]:
    """torch.save writes a zip that opens with the pickle; before 1.6, three small pickles first."""
    stream = io.BytesIO(start)
    if start.startswith(b"PK"):
        stream.seek(30 + sum(struct.unpack_from("<HH", start, 26)))
    else:
        for _ in range(3):
            _next_pickle(stream)
    outline = _Outline(_next_pickle(stream))
    tensors = dict(outline.load())
    if not tensors or {(type(k), type(v)) for k, v in tensors.items()} != {(str, TensorInfo)}:
        raise _ForeignObject("object that is not a state dict")
    return tensors, sum(outline.storage_bytes.values())


def _next_pickle(stream: io.BytesIO) -> bytes:
    begin = stream.tell()
    for opcode, argument, _ in pickletools.genops(stream):
        # The unpickler allocates a table as long as the highest index that it is given.
        if opcode.name.endswith("PUT") and int(argument or 0) > MAX_PICKLE_BYTES:
            raise ValueError(argument)
    return stream.getvalue()[begin : stream.tell()]
