"""Starting a service and watching it come up. A submission's own and a replica differ by token."""

import asyncio

from audition.backends.backend import ServiceState, Workload
from audition.backends.capacity import GIB
from audition.backends.memory import service_host_bytes
from audition.clients.predictor import answers
from audition.errors import Unavailable
from audition.lifecycle import workloads
from audition.lifecycle.platform import Platform
from audition.lifecycle.preflight import Plan
from audition.registry import submissions
from audition.registry.tables import Artifact, ArtifactState, Submission
from audition.serving.job import ServeJob
from audition.storage.jobs import Outcome, job_key, read_outcome, write_job, write_outcome


class WasStopped(Unavailable):
    """By `audition down`, say: no sign that anything is wrong with it."""


def start(platform: Platform, submission: Submission, token: str) -> None:
    workloads.require_site(platform, submission)
    plan, prefix = Plan.model_validate(submission.plan), _prefix(submission, token)
    with platform.registry.reading() as session:
        artifact = session.get_one(Artifact, submission.artifact_id)
    config = plan.predictor.model_copy(update={"name": submission.id})
    job = ServeJob(artifact=artifact.prefix, config=config, settings=platform.settings.serving)
    write_job(platform.store, prefix, job)
    write_outcome(platform.store, prefix, Outcome())
    reward_bytes = config.reward_model.size_bytes if config.reward_model else 0
    workload = Workload(
        name=workloads.name_of(platform, submission, token),
        labels=workloads.labels_of(platform, submission, token),
        key=job_key(prefix),
        job=job,
        gpus=plan.slots if config.device == "cuda" else 0,
        memory_bytes=service_host_bytes(plan.checkpoint, plan.quantization.artifact_bytes, config),
        disk_bytes=plan.quantization.artifact_bytes + reward_bytes + GIB,
    )
    platform.backend.start(workload)
    undo_if_ended(platform, submission, token)


def undo_if_ended(platform: Platform, submission: Submission, token: str) -> None:
    """A teardown that looked just before the workload was created has missed it."""
    with platform.registry.reading() as session:
        status = submissions.get(session, submission.id).status
    if not status.live:
        workloads.remove(platform, submission, token)


def state_of(platform: Platform, submission: Submission, token: str) -> ServiceState | None:
    """The backend's account or, if the service has ended and left one, its own."""
    state = platform.backend.service_state(workloads.name_of(platform, submission, token))
    if state is None or state.error is None:
        return state
    outcome = read_outcome(platform.store, _prefix(submission, token))
    if outcome.result is not None:
        return ServiceState(error=WasStopped("The service was told to stop.", "It starts again."))
    return ServiceState(error=outcome.failure.error()) if outcome.failure else state


def ready_url(platform: Platform, submission: Submission, token: str) -> str | None:
    """The address at which the model answers, or None as yet. Raises if it never will."""
    if (state := state_of(platform, submission, token)) is None:
        start(platform, submission, token)
        return None
    if (error := state.error) is None:
        return state.url if state.url and asyncio.run(answers(state.url, submission.id)) else None
    if any(problem.field == "artifact" for problem in error.problems):
        with platform.registry.writing() as session:
            session.get_one(Artifact, submission.artifact_id).state = ArtifactState.WITHDRAWN
    workloads.remove(platform, submission, token)  # so that a retry starts it afresh
    raise error


def _prefix(submission: Submission, token: str) -> str:
    return f"{workloads.jobs_prefix(submission)}/serve-{token}"
