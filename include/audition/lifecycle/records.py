"""A submission's row, plan, reports and standing, gathered into its record."""

from typing import Any

from sqlalchemy.orm import Session

from audition.arena.standings import standing
from audition.lifecycle.platform import Platform
from audition.lifecycle.preflight import Plan
from audition.registry import submissions
from audition.registry.slots import Slots
from audition.registry.tables import Submission
from audition.submission.record import Record
from audition.submission.status import Stage, Status
from audition.submission.story import Story, StoryEvent


def record(platform: Platform, session: Session, submission: Submission) -> Record:
    queued = submission.status == Status.PENDING and submission.stage == Stage.SLOT
    slots = _slots(platform, session) if queued else None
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
        waits_for=slots.waits_for(submission.id) if slots else None,
        failure=submission.failure,
        teardown_pending=submission.teardown_due_at is not None,
        teardown_blocked=submission.teardown_blocked,
        takes_traffic=submission.takes_traffic,
        service_url=submission.service_url,
        quantization=submission.quantization,
        stress_check=submission.stress,
        benchmark=submission.profile,
        safety=submission.safety,
        **dict(standing(session, platform.settings, submission.id)),
        **(Plan.model_validate(submission.plan).record_fields() if submission.plan else {}),
        **_picked(submission.profile, "gpu_counts", "latencies", "throughput_3p7s"),
        **_picked(submission.safety, "family_friendly_score", "family_friendly_standard_error"),
    )


def story(session: Session, submission: Submission) -> Story:
    events = submissions.events(session, submission.id)
    return Story(events=[StoryEvent.model_validate(event) for event in events])


def _slots(platform: Platform, session: Session) -> Slots:
    """Read once for a whole list of records."""
    if "slots" not in session.info:
        session.info["slots"] = Slots.read(session, platform.capacity.slots)
    slots: Slots = session.info["slots"]
    return slots


def _picked(report: dict[str, Any] | None, *names: str) -> dict[str, Any]:
    return {name: report[name] for name in names} if report else {}
