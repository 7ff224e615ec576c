"""Which of an origin's files make up the model, and what they hold."""

import json
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from audition.checkpoints.checkpoint import PinnedSource
from audition.checkpoints.headers import PARALLEL_READS, Header, TensorInfo, read_headers
from audition.checkpoints.origin import Origin
from audition.errors import Rejected
from audition.submission.files import read_text

MAX_METADATA_BYTES = 100_000_000
MAX_CONFIG_BYTES = 200_000

# In the order in which transformers and peft look for them.
MODEL_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
ADAPTER_FILES = ("adapter_model.safetensors", "adapter_model.bin")
CONFIG_FILES = ("config.json", "generation_config.json", "adapter_config.json")
TEMPLATE_FILES = ("tokenizer_config.json", "chat_template.jinja")
TOKEN_FILES = ("tokenizer.json", "special_tokens_map.json", "added_tokens.json")
OLDER_VOCABULARY_FILES = ("tokenizer.model", "spiece.model", "spm.model", "vocab.json", "vocab.txt")


@dataclass(frozen=True)
class Contents:
    pinned: PinnedSource
    tensors: dict[str, TensorInfo]
    folder: Path
    """Where its metadata files are."""
    notes: list[str]

    @property
    def is_adapter(self) -> bool:
        return self.pinned.weight_files[0] in ADAPTER_FILES

    def config(self, name: str = "config.json") -> dict[str, Any]:
        if name not in self.pinned.metadata_files:
            raise Rejected(
                f"{self.pinned.location} has weights but no {name}.",
                "Save the model with save_pretrained, and submit the whole folder.",
            )
        return read_object(self.folder / name, MAX_CONFIG_BYTES)


def read_contents(origin: Origin, requested_revision: str | None = None) -> Contents:
    found = [name for name in MODEL_FILES + ADAPTER_FILES if name in origin.names]
    if not found:
        raise _no_weights(origin)
    index = [found[0]] if found[0].endswith(".json") else []
    weights = _shards(origin, found[0]) if index else found[:1]
    metadata = _metadata_files(origin) + index
    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        paths = pool.map(partial(_fetch_small, origin), metadata)
        headers = list(read_headers(origin, weights).values())
        folders = [path.parent for path in paths]
    pinned = PinnedSource(
        location=origin.location,
        revision=origin.revision,
        requested_revision=requested_revision,
        fingerprint=origin.fingerprint(metadata + weights),
        weight_files=weights,
        metadata_files=metadata,
        size_bytes=sum(header.file_bytes for header in headers),
    )
    unused = [name for name in found[1:] if not name.startswith("pytorch_model")]
    notes = [f"The weights come from {found[0]}; {name} is ignored." for name in unused]
    return Contents(pinned, _joined(headers), folders[0] if folders else Path(), notes)


def read_object(path: Path, max_bytes: int = MAX_METADATA_BYTES) -> dict[str, Any]:
    remedy = "Correct it, or save the model again."
    try:
        value = json.loads(read_text(path, max_bytes=max_bytes))
    except (ValueError, RecursionError) as error:
        raise Rejected(f"{path.name} is not valid JSON: {error}.", remedy) from None
    if not isinstance(value, dict):
        raise Rejected(f"{path.name} does not hold a JSON object.", remedy)
    return value


def write_object(path: Path, value: dict[str, Any]) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n")


def some(names: Iterable[str]) -> str:
    """The first few of many names, for a message."""
    listed = [name[:200] for name in names]
    return ", ".join(listed[:3]) + (f" and {len(listed) - 3:,} more" if len(listed) > 3 else "")


def _metadata_files(origin: Origin) -> list[str]:
    wanted = [*CONFIG_FILES, *TEMPLATE_FILES, *TOKEN_FILES]
    if "tokenizer.json" not in origin.names:
        wanted += [*OLDER_VOCABULARY_FILES, "merges.txt"]
    return [name for name in wanted if name in origin.names]


def _fetch_small(origin: Origin, name: str) -> Path:
    if origin.read_start(name, 1)[1] > MAX_METADATA_BYTES:
        raise Rejected(
            f"{name} is larger than the limit of {MAX_METADATA_BYTES:,} bytes.",
            "Check that it is the right file.",
        )
    return origin.fetch(name)


def _shards(origin: Origin, index: str) -> list[str]:
    files = read_object(_fetch_small(origin, index)).get("weight_map")
    if not files or not isinstance(files, dict):
        raise Rejected(f"{index} has no weight_map.", "Save the model again.")
    shards = sorted(set(map(str, files.values())))
    if absent := [name for name in shards if name not in origin.names or "/" in name]:
        raise Rejected(
            f"{index} lists files that are not beside it: {some(absent)}.",
            "Finish the upload, or save the model again.",
        )
    return shards


def _joined(headers: list[Header]) -> dict[str, TensorInfo]:
    counts = Counter(name for header in headers for name in header.tensors)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise Rejected(
            f"More than one shard holds {some(repeated)}.",
            "The shards come from different saves: save the model again, into an empty folder.",
        )
    return {name: info for header in headers for name, info in header.tensors.items()}


def _no_weights(origin: Origin) -> Rejected:
    names = sorted(origin.names)
    if any(name.lower().endswith(".gguf") for name in names):
        return Rejected(
            f"{origin.location} holds only GGUF files, which cannot be quantized again.",
            "Submit the original safetensors weights.",
        )
    likely = [n for n in names if n.endswith((".safetensors", ".pt", ".pth")) or "checkpoint" in n]
    return Rejected(
        f"{origin.location} has no model.safetensors, pytorch_model.bin or index of shards"
        + (f", only {some(likely)}." if likely else "."),
        "Submit the folder that save_pretrained wrote, with those files at its top.",
    )
