"""From a run's conf to a planned submission that holds its slots, or to a failed one."""

import json
from collections.abc import Mapping

from sqlalchemy.orm import Session

from audition.errors import AuditionError, Blocked, Rejected, Unavailable
from audition.lifecycle.platform import Platform
from audition.lifecycle.preflight import make_plan, require_room
from audition.lifecycle.run import Run
from audition.registry import slots, submissions
from audition.registry.columns import now
from audition.registry.slots import Slots
from audition.registry.tables import Submission
from audition.submission.failure import Failure
from audition.submission.naming import size_label
from audition.submission.spec import Spec
from audition.submission.status import Stage, Status
from audition.submission.validation import parse

INTERRUPTED = Failure.of(
    Unavailable(
        "Its Airflow run was stopped, or lost its worker, before it finished.", "Resubmit it."
    )
)
OVER = (Status.FAILED, Status.TORNDOWN)
MAX_CONF_BYTES = 2**20


def register(platform: Platform, run_id: str, user: str, conf: Mapping[str, object]) -> str:
    """The run's submission. A conf that is refused gets a record too, to carry the reason."""
    spec = None
    refusal: AuditionError | None = None
    try:
        spec = _spec_of(conf)
    except Rejected as error:
        refusal = error
    source = spec.model_repo if spec else ascii(conf.get("model_repo"))[:200].strip("'")
    with platform.registry.writing() as session:
        submission = submissions.of_run(session, run_id)
        # A run that is cleared, or whose id is used again, may stand for a new submission.
        if submission is None or submission.status in OVER or submission.spec != spec:
            refusal = refusal or _queue_is_full(session, platform.settings.lifecycle.max_pending)
            submission = submissions.add(session, run_id, user, source, spec)
        if refusal:
            submission.setback = Failure.of(refusal)
    if refusal:
        raise refusal
    return submission.id


def _spec_of(conf: Mapping[str, object]) -> Spec:
    if len(json.dumps(conf)) > MAX_CONF_BYTES:
        raise Rejected(
            f"The conf is larger than the limit of {MAX_CONF_BYTES:,} bytes.",
            "Send only the keys that docs/submitting.md lists.",
        )
    return parse(Spec, conf)


def _queue_is_full(session: Session, limit: int) -> Blocked | None:
    """A queue that filled the triggerer would keep out the teardowns that it waits for."""
    if submissions.count_pending(session) < limit:
        return None
    return Blocked(
        f"The queue is at its limit of {limit:,} pending submissions.",
        "Resubmit it later, or have the operator raise AUDITION_LIFECYCLE_MAX_PENDING.",
    )


def preflight(run: Run) -> None:
    submission = run.tell("Checking the model and its settings.")
    if submission.plan:
        return  # planning again could pin another commit than the one being quantized
    assert submission.spec
    platform = run.platform
    with platform.sources() as sources:
        plan = make_plan(submission.spec, platform.settings, sources)
    site = platform.backend.site()
    model = plan.checkpoint
    pinned = f" at commit {model.revision[:12]}" if model.revision else ""
    found = f"{model.architecture} with {size_label(model.num_parameters)} parameters{pinned}."
    with run.changing() as (session, submission):
        submission.plan, submission.site = plan.model_dump(mode="json"), site
        slots.service_lease(session, submission.id).slots = plan.slots
        for line in (found, *plan.notes):
            submissions.tell(session, submission, line, run.stage)


def take_slots(run: Run) -> str | None:
    """All of the submission's slots at once, in order of arrival."""
    capacity = run.platform.capacity
    if _is_far_back(run, capacity.slots):
        return "Those ahead of it in the queue will take every slot."
    with run.changing() as (session, submission):
        lease = slots.service_lease(session, submission.id)
        if lease.granted_at:
            return None
        require_room(lease.slots, capacity)
        if waits_for := Slots.read(session, capacity.slots).waits_for(submission.id):
            submissions.tell(session, submission, "Waiting for a slot.", run.stage)
            return waits_for
        lease.granted_at = now()
        granted = f"Holding {lease.slots} of the {capacity.slots} slots."
        submissions.tell(session, submission, granted, run.stage)
    return None


def _is_far_back(run: Run, capacity: int) -> bool:
    """Everyone who waits asks each second. Only the first few take the lock and read the queue."""
    with run.platform.registry.reading() as session:
        it = submissions.get(session, run.submission_id)
        queued = (it.status, it.stage) == (Status.PENDING, Stage.SLOT)
        return queued and submissions.count_pending(session, before=it.number) >= capacity


def fail_run(platform: Platform, run_id: str) -> str | None:
    """Record why a run failed. Gives its submission, if that is now owed a teardown."""
    with platform.registry.writing() as session:
        if (submission := submissions.of_run(session, run_id)) is None:
            return None
        fail(session, submission)
        return submission.id if submission.teardown_due_at else None


def fail(session: Session, submission: Submission) -> None:
    failure = submission.setback or INTERRUPTED
    why = f"Failed: {failure}"
    if submissions.change_status(session, submission, Status.FAILED, why, stage=submission.stage):
        submission.failure = failure
