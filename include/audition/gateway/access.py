"""Who may call, and how often."""

import time
from dataclasses import dataclass
from math import ceil
from typing import Annotated

from fastapi import Depends
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from audition.errors import Rejected
from audition.gateway.directory import Directory
from audition.registry import keys
from audition.web import HttpError, Overloaded

BURST_SECONDS = 10

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


class Unauthorized(HttpError, Rejected):
    status = 401
    headers = {"WWW-Authenticate": "Bearer"}


@dataclass
class Allowance:
    """A token bucket."""

    per_second: float
    _used: float = 0
    _counted_at: float = 0

    def take(self, moment: float) -> float:
        """Gives 0, or else the seconds to wait for a token."""
        self._used = max(self._used - (moment - self._counted_at) * self.per_second, 0)
        self._counted_at = moment
        excess = self._used + 1 - max(self.per_second * BURST_SECONDS, 1)
        if excess > 0:
            return excess / self.per_second
        self._used += 1
        return 0


class Access:
    def __init__(self, directory: Directory, requests_per_second: float) -> None:
        self._directory, self._per_second = directory, requests_per_second
        self._allowances: dict[str, Allowance] = {}

    async def admit(self, bearer: Bearer) -> str:
        """Gives the name of the caller's key."""
        remedy = "Send `Authorization: Bearer KEY`, with a key from `audition keys create NAME`."
        if not bearer:
            raise Unauthorized("The request has no API key.", remedy)
        digest = keys.digest(bearer.credentials)
        listing = await self._directory.having(lambda listing: digest in listing.key_names)
        if digest not in listing.key_names:
            raise Unauthorized("The API key is unknown or revoked.", remedy)
        if digest not in self._allowances:
            self._allowances[digest] = Allowance(self._per_second)
        if wait_seconds := self._allowances[digest].take(time.monotonic()):
            refusal = Overloaded(
                f"The key {listing.key_names[digest]} is over its limit of "
                f"{self._per_second:g} requests a second.",
                "Slow down, or raise AUDITION_GATEWAY_REQUESTS_PER_SECOND.",
            )
            refusal.headers = {"Retry-After": str(ceil(wait_seconds))}
            raise refusal
        return listing.key_names[digest]
