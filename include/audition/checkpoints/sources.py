"""The way in to submitted models: inspect one, then fetch exactly what was inspected."""

import atexit
import re
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

from audition.checkpoints.adapter import MERGE_REMEDY, parse_adapter
from audition.checkpoints.checkpoint import Checkpoint, PinnedSource
from audition.checkpoints.contents import MODEL_FILES, read_contents, read_object
from audition.checkpoints.inspection import (
    check_classifier,
    inspect_model,
    without_loader_keys,
    write_metadata,
)
from audition.checkpoints.kept import KeptCopies
from audition.checkpoints.origin import BucketOrigin, FolderOrigin, Origin, outside_roots
from audition.errors import NotFound, Problem, Rejected
from audition.storage.locations import open_store
from audition.storage.store import Store

PARALLEL_DOWNLOADS = 4


class Sources:
    """A source is a repo id, an absolute folder or `s3://bucket/prefix`.

    `allowed_roots` bounds folders and buckets; None allows all. `store` is searched for a kept
    copy of a repo. Files from buckets go to `scratch`, and those from the Hub to its own cache.
    """

    def __init__(
        self,
        allowed_roots: Sequence[str] | None = None,
        hub_token: str | None = None,
        open_store: Callable[[str], Store] = open_store,
        store: Store | None = None,
        scratch: Path | None = None,
    ) -> None:
        self._roots, self._hub_token, self._open_store = allowed_roots, hub_token, open_store
        self._own_scratch = scratch
        self._kept = KeptCopies(store, self._scratch) if store else None

    @property
    def _scratch(self) -> Path:
        return self._own_scratch or _scratch_of_this_process()

    def inspect(self, source: str, revision: str | None = None) -> Checkpoint:
        contents = read_contents(self._open(source, revision), revision)
        if not contents.is_adapter:
            return inspect_model(contents)
        adapter = parse_adapter(contents.config("adapter_config.json"))
        name = adapter.base_model_name_or_path
        try:
            base = read_contents(self._open(name, adapter.revision), adapter.revision)
            if base.is_adapter:
                raise Rejected("It is an adapter too.", MERGE_REMEDY)
            return inspect_model(base, (contents, adapter))
        except Rejected as error:
            context = f"{source} is a LoRA adapter, whose base_model_name_or_path is {name}."
            raise Rejected.of(
                Problem(f"{context} {problem.cause}", problem.remedy) for problem in error.problems
            ) from None

    def metadata_folder(self, checkpoint: Checkpoint) -> Path:
        """The config and the tokenizer, with a tokenizer.json, and no weights."""
        parts = [(part, self._fetch(part, part.metadata_files)) for part in checkpoint.parts]
        folder = Path(mkdtemp(dir=self._scratch))
        write_metadata(checkpoint.config, parts, folder)
        return folder

    def pin_classifier(self, source: str) -> PinnedSource:
        contents = read_contents(self._open(source, None))
        check_classifier(contents)
        return contents.pinned

    def classifier_folder(self, pinned: PinnedSource) -> Path:
        """Its pinned files alone, with nothing in its metadata that steers a loader."""
        origin, folder = self.download(pinned), Path(mkdtemp(dir=self._scratch))
        config = without_loader_keys(read_object(origin / "config.json"))
        write_metadata(config, [(pinned, origin)], folder)
        for name in {*pinned.weight_files, *MODEL_FILES}.intersection(pinned.files):
            (folder / name).symlink_to((origin / name).resolve())
        return folder

    def download(self, pinned: PinnedSource) -> Path:
        return self._fetch(pinned, pinned.files)

    def keep(self, checkpoint: Checkpoint) -> None:
        """Copy to the store what came from the Hub."""
        for part in checkpoint.parts:
            if self._kept and part.revision:
                self._kept.keep(part, self.reopen(part).fetch)

    def reopen(self, pinned: PinnedSource) -> Origin:
        """The origin of a source, which must be as it was when it was pinned."""
        copy = self._kept and pinned.revision and self._kept.find(pinned.location, pinned.revision)
        origin = copy or self._open(pinned.location, pinned.revision)
        if not origin.holds(pinned.files) or origin.fingerprint(pinned.files) != pinned.fingerprint:
            raise Rejected(
                f"{pinned.location} has changed since it was submitted.",
                "Submit it again once it has been written in full.",
            )
        return origin

    def _fetch(self, pinned: PinnedSource, names: Sequence[str]) -> Path:
        with ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
            return list(pool.map(self.reopen(pinned).fetch, names))[-1].parent

    def _open(self, source: str, revision: str | None) -> Origin:
        if not source.startswith(("/", "s3://")):
            return self._open_repo(source, revision)
        if revision:
            raise Rejected(f"{source} is not a repo, so it has no revisions.", "Leave it out.")
        if source.startswith("/"):
            return FolderOrigin(Path(source), self._folder_roots())
        location = source.rstrip("/")
        if ".." in location.split("/") or not self._allows_bucket(location):
            raise outside_roots(source)
        return BucketOrigin(location, self._open_store(location), "", self._scratch)

    def _open_repo(self, repo: str, revision: str | None) -> Origin:
        from audition.checkpoints.hub import HubOrigin

        try:
            return HubOrigin(repo, revision, self._hub_token)
        except NotFound:
            if self._kept and (copy := self._kept.find(repo, revision)):
                return copy
            raise

    def _folder_roots(self) -> list[Path] | None:
        if self._roots is None:
            return None
        return [Path(root).expanduser().resolve() for root in self._roots if re.match("[/~]", root)]

    def _allows_bucket(self, location: str) -> bool:
        return self._roots is None or any(
            root.startswith("s3://") and f"{location}/".startswith(f"{root.rstrip('/')}/")
            for root in self._roots
        )


@cache
def _scratch_of_this_process() -> Path:
    folder = mkdtemp(prefix="audition-sources-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
