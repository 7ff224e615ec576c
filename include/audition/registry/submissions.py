"""Submissions, their changes of status, and their events."""

from collections.abc import Sequence
from datetime import timedelta
from difflib import get_close_matches

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from audition.errors import NotFound
from audition.registry.columns import now
from audition.registry.tables import Event, Lease, Submission
from audition.submission import naming
from audition.submission.spec import Spec
from audition.submission.status import NEXT_STATUSES, Stage, Status

SYSTEM = "audition"
# Whoever ends a submission starts its teardown. After this long, `reconcile` does it for them.
TEARDOWN_GRACE = timedelta(seconds=30)


def add(
    session: Session, run_id: str, developer_uid: str, model_repo: str, spec: Spec | None
) -> Submission:
    """A new submission with the next version of its stem, and its place in the queue."""
    stem = naming.id_stem(model_repo)
    latest = session.scalar(select(func.max(Submission.version)).where(Submission.stem == stem))
    version = (latest or 0) + 1
    submission_id = naming.submission_id(stem, version)
    submission = Submission(
        id=submission_id,
        stem=stem,
        version=version,
        run_id=run_id,
        developer_uid=developer_uid,
        model_repo=model_repo,
        model_name=(spec and spec.model_name) or submission_id,
        spec=spec,
    )
    session.add(submission)
    session.flush()
    session.add(Lease(submission_id=submission_id))
    message = f"Submitted {model_repo}."
    tell(session, submission, message, Stage.REGISTER, actor=developer_uid, status=Status.PENDING)
    return submission


def get(session: Session, submission_id: str) -> Submission:
    # PostgreSQL refuses to compare text that holds a NUL.
    query = select(Submission).where(Submission.id == submission_id.replace("\0", " "))
    if submission := session.scalar(query):
        return submission
    recent = session.scalars(select(Submission.id).order_by(Submission.number.desc()).limit(200))
    close = get_close_matches(submission_id[:100], list(recent), n=1)
    raise NotFound(
        f"There is no submission {submission_id[:100]!r}.",
        f"Did you mean {close[0]}?" if close else "`audition list` shows them all.",
    )


def of_run(session: Session, run_id: str) -> Submission | None:
    newest_first = select(Submission).order_by(Submission.number.desc())
    return session.scalar(newest_first.where(Submission.run_id == run_id).limit(1))


def with_status(session: Session, *statuses: Status) -> Sequence[Submission]:
    query = select(Submission).where(Submission.status.in_(statuses))
    return session.scalars(query.order_by(Submission.number)).all()


def count_pending(session: Session, *, before: int | None = None) -> int:
    """`before` is a submission's number."""
    query = select(func.count()).where(Submission.status == Status.PENDING)
    return session.scalars(query.where(Submission.number < before) if before else query).one()


def change_status(
    session: Session,
    submission: Submission,
    status: Status,
    why: str,
    *,
    actor: str = SYSTEM,
    stage: Stage | None = None,
) -> bool:
    """One change and one event, or nothing at all if the change is not open to the submission."""
    if status not in NEXT_STATUSES[submission.status]:
        return False
    submission.status, submission.setback = status, None
    if status == Status.DEPLOYED:
        submission.deployed_at = now()
    elif status != Status.TORNDOWN:
        submission.status_reason = why
        submission.teardown_due_at = now() + TEARDOWN_GRACE
    tell(session, submission, why, stage, actor=actor, status=status)
    return True


def deactivate(session: Session, submission_id: str, why: str, *, actor: str) -> bool:
    """Take a submission out of traffic, or cancel it. The caller then triggers its teardown."""
    return change_status(session, get(session, submission_id), Status.INACTIVE, why, actor=actor)


def tell(
    session: Session,
    submission: Submission,
    message: str,
    stage: Stage | None = None,
    *,
    actor: str = SYSTEM,
    status: Status | None = None,
) -> None:
    """Add to the submission's story. What a stage has said once, a retry does not say again."""
    fields = {
        "submission_id": submission.id,
        "stage": stage,
        "status": status,
        "message": message.replace("\0", ""),
    }
    if stage is None or not session.scalar(select(Event.id).filter_by(**fields).limit(1)):
        session.add(Event(actor=actor, **fields))


def events(session: Session, submission_id: str) -> Sequence[Event]:
    query = select(Event).where(Event.submission_id == submission_id)
    return session.scalars(query.order_by(Event.id)).all()
