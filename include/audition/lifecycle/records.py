"""A submission's row, plan, reports and standing, gathered into its record."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy.orm import Session

from audition.arena.standings import standings_of
from audition.lifecycle.platform import Platform
from audition.lifecycle.preflight import Plan
from audition.registry import submissions
from audition.registry.slots import Slots
from audition.registry.tables import Submission
from audition.submission.record import Record
from audition.submission.standings import Standing
from audition.submission.status import Stage, Status
from audition.submission.story import Story, StoryEvent


def record(platform: Platform, session: Session, submission: Submission) -> Record:
    return records_of(platform, session, [submission])[0]


def records_of(platform: Platform, session: Session, rows: Sequence[Submission]) -> list[Record]:
    """In a few queries, however many there are."""
    standings = standings_of(session, platform.settings, [row.id for row in rows])
    queued = [row.id for row in rows if row.status == Status.PENDING and row.stage == Stage.SLOT]
    waits = {}
    if queued:
        slots = Slots.read(session, platform.capacity.slots)
        waits = {submission_id: slots.waits_for(submission_id) for submission_id in queued}
    return [
        _record(row, standing, waits.get(row.id))
        for row, standing in zip(rows, standings, strict=True)
    ]


def story(session: Session, submission: Submission) -> Story:
    events = submissions.events(session, submission.id)
    return Story(events=[StoryEvent.model_validate(event) for event in events])


def _record(submission: Submission, standing: Standing, waits_for: str | None) -> Record:
    return Record(
        submission_id=submission.id,
        developer_uid=submission.developer_uid,
        model_name=submission.model_name,
        display_name=submission.model_name,
        model_group=submission.stem,
        model_repo=submission.model_repo,
        timestamp=submission.created_at,
        spec=submission.spec,
        run_id=submission.run_id,
        status=submission.status,
        status_reason=submission.status_reason,
        stage=submission.stage,
        waits_for=waits_for,
        failure=submission.failure,
        teardown_pending=submission.teardown_due_at is not None,
        teardown_blocked=submission.teardown_blocked,
        takes_traffic=submission.takes_traffic,
        service_url=submission.service_url,
        quantization=submission.quantization,
        stress_check=submission.stress,
        benchmark=submission.profile,
        safety=submission.safety,
        **dict(standing),
        **(Plan.model_validate(submission.plan).record_fields() if submission.plan else {}),
        **_picked(submission.profile, "gpu_counts", "latencies", "throughput_3p7s"),
        **_picked(submission.safety, "family_friendly_score", "family_friendly_standard_error"),
    )


def _picked(report: dict[str, Any] | None, *names: str) -> dict[str, Any]:
    return {name: report[name] for name in names} if report else {}
