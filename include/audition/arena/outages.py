"""Which models cannot be judged fairly just now, because they fail or do not answer."""

import asyncio
from collections import Counter
from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from audition.arena.roster import Service
from audition.clients.predictor import answers
from audition.registry.arena_tables import Battle
from audition.registry.columns import now

WINDOW = timedelta(minutes=10)
LATEST_BATTLES = 2000
# A model that times out loses its longest replies first, so the rest are no fair sample of it.
FAILING_SHARE = 0.05
FEWEST_FAILURES = 2


def failing(session: Session) -> set[str]:
    """Models that voided too many of their recent battles."""
    recent = (
        select(Battle.model_a, Battle.failed_a, Battle.model_b, Battle.failed_b)
        .where(Battle.created_at > now() - WINDOW)
        .order_by(Battle.created_at.desc())
        .limit(LATEST_BATTLES)
    )
    sides = Counter(side for row in session.execute(recent) for side in (row[:2], row[2:]))
    return {
        model
        for (model, failed), failures in sides.items()
        if failed
        and failures >= max(FEWEST_FAILURES, FAILING_SHARE * (failures + sides[model, False]))
    }


def silent(services: Collection[Service]) -> set[str]:
    """Models that do not answer now. Where there is no traffic, no battle would show it."""

    async def probe_all() -> list[bool]:
        return await asyncio.gather(*(answers(it.service_url, it.id) for it in services))

    verdicts = zip(services, asyncio.run(probe_all()), strict=True)
    return {service.id for service, answered in verdicts if not answered}
