"""Making, reading, chatting with and deactivating submissions."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from audition.arena.ratings import freshen
from audition.clients.predictor import PredictorClient
from audition.console.access import Actor, PlatformDep
from audition.errors import Rejected
from audition.lifecycle import records, teardown
from audition.lifecycle.platform import Platform
from audition.registry import submissions
from audition.registry.tables import Submission
from audition.submission.record import Record
from audition.submission.runs import Dag, RunRequest
from audition.submission.spec import Spec
from audition.submission.status import Status
from audition.submission.story import Story
from audition.web import while_connected

router = APIRouter(prefix="/submissions")


@router.get("")
def list_submissions(
    platform: PlatformDep,
    status: Status | None = None,
    run_id: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> list[Record]:
    """The newest first."""
    filters = {name: value for name, value in {"status": status, "run_id": run_id}.items() if value}
    query = select(Submission).filter_by(**filters).order_by(Submission.number.desc()).limit(limit)
    with platform.registry.reading() as session:
        return records.records_of(platform, session, session.scalars(query).all())


@router.post("")
def submit(user: Actor, spec: Spec) -> RunRequest:
    """Trigger `submit_model` as this user. The run's first task registers the submission."""
    run = RunRequest.new(Dag.SUBMIT, spec.model_dump(mode="json"), "console")
    user.airflow().trigger(run)
    return run


@router.get("/{submission_id}")
def show(platform: PlatformDep, submission_id: str) -> Record:
    freshen(platform.registry, platform.settings.arena)
    return _record(platform, submission_id)


@router.get("/{submission_id}/story")
def story(platform: PlatformDep, submission_id: str) -> Story:
    with platform.registry.reading() as session:
        return records.story(session, submissions.get(session, submission_id))


@router.post("/{submission_id}/chat")
async def chat(
    platform: PlatformDep, _: Actor, submission_id: str, body: dict[str, Any], request: Request
) -> dict[str, Any]:
    """An OpenAI chat request, without streaming. It holds no thread while the model works."""
    record = await run_in_threadpool(_record, platform, submission_id)
    if not (record.takes_traffic and record.service_url):
        why = (
            "has yet to clear the safety floor"
            if record.status == Status.DEPLOYED
            else f"is {record.status}"
        )
        raise Rejected(f"{submission_id} {why}.", "Chat with a model that takes traffic.")
    async with PredictorClient(record.service_url, submission_id) as predictor:
        return await while_connected(request, predictor.chat(body | {"stream": False}))


@router.post("/{submission_id}/deactivate")
def deactivate(platform: PlatformDep, user: Actor, submission_id: str) -> Record:
    """Also cancels a pending submission, and retries a parked teardown."""
    why = f"Deactivated by {user.name}."
    with platform.registry.writing() as session:
        submissions.deactivate(session, submission_id, why, actor=user.name)
        before = submissions.get(session, submission_id)
    if before.teardown_due_at:
        user.airflow().trigger(RunRequest.teardown(submission_id))
    if before.teardown_blocked:
        with platform.registry.writing() as session:
            teardown.unpark(submissions.get(session, submission_id), before.times_parked)
    return _record(platform, submission_id)


def _record(platform: Platform, submission_id: str) -> Record:
    with platform.registry.reading() as session:
        return records.record(platform, session, submissions.get(session, submission_id))
