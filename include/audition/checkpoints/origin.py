"""Where a model's files come from, behind one interface: a folder, a bucket or the Hub."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from audition.checkpoints.checkpoint import digest
from audition.errors import NotFound, Rejected, Unavailable
from audition.storage.store import Store

MAX_HASHED_BYTES = 300_000_000


class Origin(ABC):
    location: str
    revision: str | None = None
    names: Collection[str]
    """Its files, some of which may be in subfolders."""

    @abstractmethod
    def read_start(self, name: str, size: int) -> tuple[bytes, int]:
        """Up to `size` bytes from the start of a file, and the size of the whole."""

    @abstractmethod
    def fetch(self, name: str) -> Path:
        """A file on local disk. All of an origin's files come to one folder."""

    def holds(self, names: Sequence[str]) -> bool:
        return all(name in self.names for name in names)

    def fingerprint(self, names: Sequence[str]) -> str:
        """A value that changes whenever these files do. A commit is one."""
        return digest(self.revision, sorted(names))


class FolderOrigin(Origin):
    def __init__(self, folder: Path, roots: Sequence[Path] | None) -> None:
        self.location, self._folder, self._roots = str(folder), folder, roots
        self._check_allowed(folder)
        with self._reading():
            self.names = {path.name for path in folder.iterdir()}

    def read_start(self, name: str, size: int) -> tuple[bytes, int]:
        with self._reading(), (path := self.fetch(name)).open("rb") as file:
            return file.read(size), path.stat().st_size

    def fetch(self, name: str) -> Path:
        self._check_allowed(path := self._folder / name)
        if not path.is_file():
            raise Rejected(f"{path} is not a file, or is a broken link.", "Copy the model again.")
        return path

    def fingerprint(self, names: Sequence[str]) -> str:
        """Hashes as much as is quick to hash. Any write to the rest moves its change time."""
        marks: dict[str, object] = {}
        budget = MAX_HASHED_BYTES
        with self._reading():
            for path in sorted(
                map(self.fetch, sorted(names)), key=lambda path: path.stat().st_size
            ):
                status = path.stat()
                budget -= status.st_size
                if budget < 0:
                    times = status.st_mtime_ns, status.st_ctime_ns
                    marks[path.name] = (str(path.resolve()), status.st_size, *times)
                    continue
                with path.open("rb") as file:
                    marks[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
        return digest(marks)

    def _check_allowed(self, path: Path) -> None:
        if self._roots is None:
            return
        with self._reading():
            target, folder = path.resolve(), self._folder.resolve()
        is_blob = target.parent in _blob_folders(folder, target.name)
        if not is_blob and not any(target.is_relative_to(root) for root in self._roots):
            raise outside_roots(str(path))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise NotFound(f"There is no folder {self._folder}.", "Check the path.") from None
        except NotADirectoryError:
            raise Rejected(
                f"{self._folder} is a file.", "Name the folder that holds config.json."
            ) from None
        except (OSError, RuntimeError, ValueError) as error:  # also a loop of links, or a NUL
            raise Rejected(
                f"{self._folder} cannot be read: {error}.", "Check its permissions and links."
            ) from None


class BucketOrigin(Origin):
    """The objects under a prefix of a store."""

    def __init__(self, location: str, store: Store, prefix: str, scratch: Path) -> None:
        self.location, self._store = location, store
        self._objects = {
            found.key.removeprefix(prefix).lstrip("/"): found for found in store.objects(prefix)
        }
        self.names = self._objects.keys()
        if not self.names:
            raise NotFound(f"{location} holds no files.", "Check the bucket and the prefix.")
        self._folder = scratch / digest(location, prefix, self.fingerprint(list(self.names)))

    def read_start(self, name: str, size: int) -> tuple[bytes, int]:
        found = self._objects[name]
        return self._store.read_start(found.key, size) if found.size else b"", found.size

    def fetch(self, name: str) -> Path:
        found, path = self._objects[name], self._folder / name
        if not path.exists() or path.stat().st_size != found.size:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._store.download(found.key, path)
        if path.stat().st_size != found.size:
            raise Unavailable(f"The download of {name} was cut short.", "Try again.")
        return path

    def fingerprint(self, names: Sequence[str]) -> str:
        if self.revision:
            return super().fingerprint(names)
        objects = [self._objects[name] for name in sorted(names)]
        return digest(self.location, [(o.key, o.size, o.modified.isoformat()) for o in objects])


def _blob_folders(snapshot: Path, blob: str) -> list[Path]:
    """Where a snapshot in the Hub's cache links to: its repo's blobs, and those that all share."""
    if snapshot.parent.name != "snapshots":
        return []
    repo = snapshot.parents[1]
    return [repo / "blobs", repo.parent / "blobs" / blob[:2]]


def outside_roots(location: str) -> Rejected:
    return Rejected(
        f"{location} is outside the places that submissions may read.",
        "Move the model under one of them, or have it added to AUDITION_ALLOWED_ROOTS.",
    )
