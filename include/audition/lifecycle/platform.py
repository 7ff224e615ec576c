"""Everything outside that the lifecycle acts on, each opened when first needed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from audition.backends.backend import Backend
from audition.backends.capacity import Capacity
from audition.backends.selection import open_backend
from audition.checkpoints.sources import Sources
from audition.lifecycle.roots import allowed_roots
from audition.registry.database import Registry
from audition.settings import Settings
from audition.storage.locations import open_store
from audition.storage.store import Store

# One pool of connections a process, however many runs wait in it.
_shared_registry = cache(Registry.open)


@dataclass(frozen=True)
class Platform:
    """Made afresh for each try of a task, so that each try reads its credentials again."""

    settings: Settings
    open_store: Callable[[str], Store] = open_store
    hub_token: Callable[[], str | None] = lambda: None

    @cached_property
    def registry(self) -> Registry:
        return _shared_registry(self.settings.registry_location)

    @cached_property
    def store(self) -> Store:
        return self.open_store(self.settings.store_location)

    @cached_property
    def backend(self) -> Backend:
        return open_backend(self.settings, self.hub_token)

    @cached_property
    def capacity(self) -> Capacity:
        return Capacity.of(self.settings)

    @contextmanager
    def sources(self, *, anywhere: bool = False) -> Iterator[Sources]:
        """`anywhere` is for what the operator named, which the allowed roots do not bound."""
        roots, token = None if anywhere else allowed_roots(self.settings), self.hub_token()
        with TemporaryDirectory(prefix="audition-") as scratch:
            yield Sources(roots, token, self.open_store, self.store, Path(scratch))
