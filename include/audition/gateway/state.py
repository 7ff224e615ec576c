"""The parts of a running gateway."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from audition.arena.battles import Referee
from audition.arena.predictors import Predictors
from audition.backends.capacity import Capacity
from audition.gateway.access import Access
from audition.gateway.ballots import BallotQueue
from audition.gateway.directory import Directory, Listing
from audition.gateway.metrics import Metrics
from audition.registry.database import Registry
from audition.settings import Settings


class Gateway:
    def __init__(self, registry: Registry, settings: Settings) -> None:
        self.directory = Directory(registry, settings.arena, Capacity.of(settings).slots)
        self.access = Access(self.directory, settings.gateway.requests_per_second)
        self.predictors = Predictors(
            settings.gateway.chat_timeout_seconds, settings.gateway.max_calls_per_model
        )
        self.referee = Referee(registry, settings.arena, self.predictors)
        self.ballots = BallotQueue(registry, settings.arena)
        self.metrics = Metrics(self.directory)

    @asynccontextmanager
    async def running(self, _: object) -> AsyncIterator[None]:
        async with self.predictors, asyncio.TaskGroup() as group:
            loops = (self.directory.follow(self._on_listing), self.ballots.drain())
            tasks = [group.create_task(loop) for loop in loops]
            yield
            for task in tasks:
                task.cancel()

    def _on_listing(self, listing: Listing) -> None:
        self.predictors.retain(listing.roster.services.values())
