"""Battles: one conversation to two models, and their replies back without their names."""

import asyncio
import logging
import random
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from secrets import token_hex

from anyio import to_thread

from audition.arena.pairing import Pair
from audition.arena.predictors import Predictors
from audition.arena.roster import Roster, Service
from audition.clients.predictor import BrokenModel, Busy
from audition.errors import AuditionError, Rejected, Unavailable
from audition.registry.arena_tables import Battle
from audition.registry.columns import now
from audition.registry.database import Registry
from audition.settings.arena import ArenaSettings
from audition.submission.battles import BattleRequest, BlindBattle, Transcript
from audition.web import HttpError, Overloaded

logger = logging.getLogger(__name__)

# A model that has just failed, or was too busy, sits out this long, so that it spoils few battles.
REST_SECONDS = 10


class VoidBattle(HttpError, Unavailable):
    status = 502


@dataclass(frozen=True)
class Side:
    """With neither a reply nor a refusal, the model failed."""

    model: str
    reply: str | None = None
    refusal: Rejected | None = None


class Referee:
    def __init__(self, registry: Registry, settings: ArenaSettings, predictors: Predictors) -> None:
        self._registry, self._settings, self._predictors = registry, settings, predictors
        self._resting_until: dict[str, float] = {}

    async def start(
        self, roster: Roster, request: BattleRequest, models: Pair | None = None
    ) -> BlindBattle:
        """Between `models`, or else a pair that is drawn. Either way the sides are shuffled."""
        shares = {_named(roster, models): 1.0} if models else roster.shares
        a, b = random.sample(await self._sides(roster, shares, request), 2)
        battle = Battle(
            id=token_hex(16),
            model_a=a.model,
            model_b=b.model,
            failed_a=a.reply is None,
            failed_b=b.reply is None,
            expires_at=now() + timedelta(seconds=self._settings.vote_within_seconds),
        )
        if a.reply is None or b.reply is None:
            await to_thread.run_sync(self._store, battle)
            raise VoidBattle("A model failed to reply, so the battle is void.", "Start another.")
        battle.transcript = Transcript(messages=request.messages, reply_a=a.reply, reply_b=b.reply)
        await to_thread.run_sync(self._store, battle)
        return BlindBattle(
            id=battle.id, reply_a=a.reply, reply_b=b.reply, expires_at=battle.expires_at
        )

    async def _sides(
        self, roster: Roster, shares: Mapping[Pair, float], request: BattleRequest
    ) -> Sequence[Side]:
        """What both refuse is the caller's fault. Where one alone does, another takes its place."""
        drawn = (roster.services[model] for model in self._draw(shares))
        kept, other = sorted(await self._ask_all(drawn, request), key=lambda it: bool(it.refusal))
        if kept.refusal:
            raise kept.refusal
        shares = {pair: share for pair, share in shares.items() if kept.model in pair}
        while other.refusal:
            shares = {pair: share for pair, share in shares.items() if other.model not in pair}
            if not shares:
                raise VoidBattle(
                    "One of the models refused this conversation, so the battle is void.",
                    other.refusal.problems[0].remedy,
                )
            [rival] = set(self._draw(shares)) - {kept.model}
            other = await self._ask(roster.services[rival], request)
        return kept, other

    def _draw(self, shares: Mapping[Pair, float]) -> Pair:
        if not shares:
            raise Unavailable(
                "Fewer than two models are ready for battles.",
                "Submit another, or wait for one that is being profiled or scored.",
            )
        moment = time.monotonic()
        resting = {model for model, until in self._resting_until.items() if until > moment}
        rested = {pair: share for pair, share in shares.items() if resting.isdisjoint(pair)}
        shares = rested or shares
        return random.choices(list(shares), list(shares.values()))[0]

    async def _ask_all(self, services: Iterable[Service], request: BattleRequest) -> list[Side]:
        """Both are awaited, so that a voter cannot tell which was quicker."""
        tasks = [asyncio.create_task(self._ask(service, request)) for service in services]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _ask(self, service: Service, request: BattleRequest) -> Side:
        body = request.model_dump(include={"messages", "max_tokens"}, exclude_none=True)
        try:
            async with asyncio.timeout(self._settings.battle_timeout_seconds):
                completion = await self._predictors.client(service).chat(body)
            return Side(service.id, str(completion["choices"][0]["message"]["content"]))
        except (AuditionError, TimeoutError) as error:
            if isinstance(error, Rejected) and not isinstance(error, BrokenModel):
                return Side(service.id, refusal=error)
            self._resting_until[service.id] = time.monotonic() + REST_SECONDS
            if isinstance(error, Busy):  # no failure, so nothing is stored against it
                raise Overloaded("A model is too busy for this battle.", "Start another.") from None
            logger.warning("%s failed in a battle: %s", service.id, str(error) or "It timed out.")
            return Side(service.id)

    def _store(self, battle: Battle) -> None:
        with self._registry.appending() as session:
            session.add(battle)


def _named(roster: Roster, models: Pair) -> Pair:
    one, other = map(roster.service, models)
    if one == other:
        raise Rejected(f"{one.id} cannot battle itself.", "Name two different models.")
    if busy := [service.id for service in (one, other) if service.out_of_battles]:
        raise Unavailable(f"{busy[0]} is being profiled.", "Try again when that is done.")
    return one.id, other.id
