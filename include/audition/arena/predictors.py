"""A client for each service, kept between requests so that its connections are too."""

import math
from collections.abc import Collection
from functools import partial
from typing import Self

from audition.arena.roster import Service
from audition.clients.predictor import PredictorClient


class Predictors:
    """Use it with `async with`."""

    def __init__(self, timeout_seconds: float, max_calls: float = math.inf) -> None:
        self._connect = partial(
            PredictorClient, timeout_seconds=timeout_seconds, max_calls=max_calls
        )
        self._clients: dict[tuple[str, str], PredictorClient] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for client in self._clients.values():
            await client.aclose()

    def client(self, service: Service) -> PredictorClient:
        if (address := _address(service)) not in self._clients:
            self._clients[address] = self._connect(*address)
        return self._clients[address]

    def retain(self, services: Collection[Service]) -> None:
        """Forget the others without closing them: a reply may still be on its way."""
        for address in self._clients.keys() - map(_address, services):
            del self._clients[address]


def _address(service: Service) -> tuple[str, str]:
    return service.service_url, service.id
