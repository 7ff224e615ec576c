"""Slots: who holds them, and who is next."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice
from typing import Self

from sqlalchemy import select
from sqlalchemy.orm import Session

from audition.registry.tables import Lease, Submission
from audition.submission.status import Status


@dataclass(frozen=True)
class Slots:
    capacity: int
    held: Sequence[Lease]
    queue: Sequence[Lease]
    """In order of arrival. One that is still in preflight stands here for one slot."""
    unplanned: Collection[str] = ()
    """Those still in preflight. They may need every slot, so nobody passes them."""

    @classmethod
    def read(cls, session: Session, capacity: int) -> Self:
        rows = session.execute(
            select(Lease, Submission.status).join(Submission).order_by(Submission.number, Lease.id)
        ).all()
        held = [lease for lease, _ in rows if lease.granted_at]
        queue = [
            lease for lease, status in rows if not lease.granted_at and status == Status.PENDING
        ]
        in_preflight = (Submission.status == Status.PENDING) & Submission.plan.is_(None)
        unplanned = set(session.scalars(select(Submission.id).where(in_preflight)))
        return cls(capacity, held, queue, unplanned)

    @property
    def free(self) -> int:
        return self.capacity - sum(lease.slots for lease in self.held)

    @property
    def spare(self) -> int:
        """What is free once everyone in the queue has theirs. Negative, it is the shortage."""
        return self.free - sum(lease.slots for lease in self.queue)

    def shortage(self, submission_id: str) -> int:
        """How many slots must come free before it starts without passing anyone ahead of it."""
        _, wanted = self._places.get(submission_id, (0, self.free))
        return max(wanted - self.free, 0)

    def waits_for(self, submission_id: str) -> str | None:
        if submission_id not in self._places:
            return None
        place, _ = self._places[submission_id]
        if not (shortage := self.shortage(submission_id)):
            ahead = [each for each in islice(self._places, place - 1) if each in self.unplanned]
            return f"{ahead[0]} came first, and is still in preflight." if ahead else None
        holders = ", ".join(dict.fromkeys(lease.submission_id for lease in self.held))
        return (
            f"Number {place} in the queue: it starts when {shortage} more of the {self.capacity} "
            f"slots come free. They are held by {holders or 'those ahead of it'}. "
            "Retiring or deactivating a model frees its slots."
        )

    @cached_property
    def _places(self) -> dict[str, tuple[int, int]]:
        """Each one's number in the queue, and the slots that it and those ahead of it want."""
        wanted = enumerate(accumulate(lease.slots for lease in self.queue), 1)
        return dict(zip((lease.submission_id for lease in self.queue), wanted, strict=True))


def leases(session: Session, submission_id: str) -> Sequence[Lease]:
    query = select(Lease).where(Lease.submission_id == submission_id)
    return session.scalars(query.order_by(Lease.id)).all()


def service_lease(session: Session, submission_id: str) -> Lease:
    return next(lease for lease in leases(session, submission_id) if not lease.replica)


def replica_lease(session: Session, submission_id: str) -> Lease | None:
    return next((lease for lease in leases(session, submission_id) if lease.replica), None)
