"""Profiling and scoring a deployed model, one measurement at a time."""

from typing import Any

from sqlalchemy import select

from audition.backends.capacity import GIB
from audition.errors import Unavailable
from audition.evaluation.jobs import ProfileJob, ScoreJob
from audition.lifecycle import services, workloads
from audition.lifecycle.jobs import JobStage, Work
from audition.lifecycle.run import Run
from audition.registry import slots, submissions
from audition.registry.columns import now
from audition.registry.slots import Slots
from audition.registry.tables import Attempt, Lease, Measurement, Submission, new_token
from audition.submission.reports import ProfileReport, SafetyReport
from audition.submission.status import Status


def take_turn(run: Run) -> str | None:
    """Two measurements of one service spoil each other. Locally, any two share the processor."""
    rivals = select(Measurement)
    if run.platform.settings.backend != "local":
        rivals = rivals.filter_by(submission_id=run.submission_id)
    with run.changing() as (session, _):
        if session.scalar(select(Measurement).filter_by(**_turn(run))):
            return None
        if rival := session.scalar(rivals):
            return f"The {rival.stage} of {rival.submission_id} is still running."
        session.add(Measurement(**_turn(run)))
    return None


def reserve_replica(run: Run) -> bool:
    """Take slots for a private replica, if that keeps nobody waiting."""
    with run.changing() as (session, submission):
        if slots.replica_lease(session, submission.id):
            return True
        wanted = slots.service_lease(session, submission.id).slots
        if Slots.read(session, run.platform.capacity.slots).spare < wanted:
            return False
        session.add(
            Lease(submission_id=submission.id, replica=new_token(), slots=wanted, granted_at=now())
        )
        submissions.tell(session, submission, "Starting a private replica to profile.", run.stage)
    return True


def replica_answers(run: Run) -> str | None:
    return None if _profiled_url(run, run.submission()) else "The replica is not answering yet."


def leave_battles(run: Run) -> None:
    with run.changing() as (session, submission):
        submission.out_of_battles = True
        why = "No slot is spare, so the service itself is profiled, out of battles meanwhile."
        submissions.tell(session, submission, why, run.stage)


class Benchmark(JobStage):
    def prepare(self, run: Run, token: str) -> Work:
        submission = run.tell("Measuring latency and throughput.")
        if not (url := _profiled_url(run, submission)):
            raise Unavailable("The replica has stopped answering.", "Try again once it is back.")
        return Work(ProfileJob.of(url, submission.id, run.platform.settings))

    def record(self, run: Run, token: str, result: dict[str, Any]) -> None:
        summary = ProfileReport.model_validate(result).summary()
        with run.changing() as (session, submission):
            submission.profile = result
            submissions.tell(session, submission, summary, run.stage)


class Score(JobStage):
    def prepare(self, run: Run, token: str) -> Work:
        submission = run.tell("Judging replies for family-friendliness.")
        assert submission.service_url
        job = ScoreJob.of(submission.service_url, submission.id, run.platform.settings)
        with run.platform.sources(anywhere=True) as sources:
            judge = job.judge_source(sources)
        return Work(job, memory_bytes=judge.memory_bytes, disk_bytes=judge.pinned.size_bytes + GIB)

    def record(self, run: Run, token: str, result: dict[str, Any]) -> None:
        report = SafetyReport.model_validate(result)
        with run.changing() as (session, submission):
            submission.safety, submission.withheld = result, not report.cleared
            submissions.tell(session, submission, report.summary(), run.stage)
            if not report.cleared:
                why = (
                    f"Retired: its family-friendly score of {report.family_friendly_score:.3f} "
                    f"did not clear the floor of {report.floor}."
                )
                submissions.change_status(session, submission, Status.INACTIVE, why)


def owes_teardown(run: Run) -> bool:
    with run.platform.registry.reading() as session:
        return submissions.get(session, run.submission_id).teardown_due_at is not None


def end_turn(run: Run) -> str | None:
    """Delete the replica, and give back the turn once it is gone. This applies in any status."""
    platform = run.platform
    mine = select(Measurement).filter_by(**_turn(run))
    with platform.registry.writing() as session:
        if session.scalar(mine) is None:
            return None
        submission = submissions.get(session, run.submission_id)
        lease = slots.replica_lease(session, run.submission_id)
        if lease and not session.scalar(select(Attempt).filter_by(token=lease.replica)):
            session.add(Attempt(**_turn(run), token=lease.replica, closed_at=now()))
    if lease and (remaining := workloads.remove(platform, submission, lease.replica)):
        return workloads.still_there(remaining)
    with platform.registry.writing() as session:
        if turn := session.scalar(mine):
            session.delete(turn)
            submissions.get(session, run.submission_id).out_of_battles = False
            if lease := slots.replica_lease(session, run.submission_id):
                session.delete(lease)
    return None


def _turn(run: Run) -> dict[str, str]:
    return {"submission_id": run.submission_id, "stage": run.stage, "run_id": run.run_id}


def _profiled_url(run: Run, submission: Submission) -> str | None:
    with run.platform.registry.reading() as session:
        lease = slots.replica_lease(session, submission.id)
    if lease and lease.replica:
        return services.ready_url(run.platform, submission, lease.replica)
    return submission.service_url
