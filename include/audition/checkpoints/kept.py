"""Copies of repos in the store, so that a resubmission outlives its repo."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from audition.checkpoints.checkpoint import PinnedSource
from audition.checkpoints.origin import BucketOrigin, Origin
from audition.errors import NotFound
from audition.storage.store import Store


class KeptCopies:
    """`sources/REPO/COMMIT/` holds the files, and a ref, written last, lists them.

    The operator may delete any of it at any time. A copy that has lost a file counts as absent:
    without its chat template, say, it would pass for another model.
    """

    def __init__(self, store: Store, scratch: Path) -> None:
        self._store, self._scratch = store, scratch

    def find(self, repo: str, revision: str | None) -> Origin | None:
        """The copy of a commit, or the latest copy if no revision is asked for."""
        try:
            kept = PinnedSource.model_validate_json(self._store.read(_ref(repo, revision)))
            origin = BucketOrigin(repo, self._store, _folder(kept), self._scratch)
        except NotFound:
            return None
        origin.revision = kept.revision
        return origin if origin.holds(kept.files) else None

    def keep(self, source: PinnedSource, fetch: Callable[[str], Path]) -> None:
        if not self.find(source.location, source.revision):
            for name in source.files:
                self._store.upload(fetch(name).resolve(), f"{_folder(source)}/{name}")
        for revision in {source.revision, source.requested_revision}:
            self._store.write(_ref(source.location, revision), source.model_dump_json().encode())


def _prefix(repo: str) -> str:
    return f"sources/{repo.replace('/', '--')}"


def _folder(source: PinnedSource) -> str:
    return f"{_prefix(source.location)}/{source.revision}"


def _ref(repo: str, revision: str | None) -> str:
    return f"{_prefix(repo)}/refs/{quote(revision or 'HEAD', safe='')}.json"
