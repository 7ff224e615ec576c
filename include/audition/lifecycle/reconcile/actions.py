"""What a plan can ask for.

The world may have moved since it was observed. So each action either checks its reason again in
the transaction that acts on it, or rests on a fact that never changes back: an ended submission
stays ended, and a closed attempt stays closed. An ended run does change back, when it is cleared.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import delete

from audition.lifecycle import admission, measuring, services, workloads
from audition.lifecycle.platform import Platform
from audition.lifecycle.run import Run
from audition.registry import alerts, artifacts, submissions
from audition.registry.columns import now
from audition.registry.tables import Artifact, ArtifactState, Attempt
from audition.submission.runs import Dag, RunRequest, RunState
from audition.submission.status import Stage, Status

RunStates = Callable[[Dag, str], RunState]

RESTARTED = "Its service had stopped"


@dataclass(frozen=True)
class Action(ABC):
    subject: str
    reason: str

    def describe(self) -> dict[str, str]:
        return {"action": type(self).__name__, "subject": self.subject, "reason": self.reason}

    def still_applies(self, run_state: RunStates) -> bool:
        """Asked just before `apply`, about what the registry cannot check."""
        return True

    @abstractmethod
    def apply(self, platform: Platform) -> RunRequest | None:
        """Act, and give the run to trigger if one is needed."""


@dataclass(frozen=True)
class AfterRun(Action):
    """What a run that has ended left undone."""

    dag: Dag
    run_id: str
    state: RunState

    def still_applies(self, run_state: RunStates) -> bool:
        return run_state(self.dag, self.run_id) == self.state


@dataclass(frozen=True)
class Fail(AfterRun):
    def apply(self, platform: Platform) -> RunRequest | None:
        with platform.registry.writing() as session:
            if (submission := submissions.get(session, self.subject)).run_id == self.run_id:
                admission.fail(session, submission)
        return RunRequest.teardown(self.subject) if submission.teardown_due_at else None


@dataclass(frozen=True)
class Measure(Action):
    dag: Dag
    run_id: str

    def apply(self, platform: Platform) -> RunRequest:
        return RunRequest(dag=self.dag, run_id=self.run_id, conf={"submission_id": self.subject})


@dataclass(frozen=True)
class Resume(AfterRun):
    """Every step is safe to repeat, so a new run finds its way to where the old one stopped."""

    def apply(self, platform: Platform) -> RunRequest | None:
        with platform.registry.writing() as session:
            submission = submissions.get(session, self.subject)
            if submission.status != Status.PENDING or submission.spec is None:
                return None
            request = RunRequest.new(Dag.SUBMIT, submission.spec.model_dump(mode="json"), "resume")
            submission.run_id = request.run_id
            submissions.tell(session, submission, f"Resumed in a new run. {self.reason}")
        return request


@dataclass(frozen=True)
class TearDown(Action):
    def apply(self, platform: Platform) -> RunRequest | None:
        request = RunRequest.teardown(self.subject)
        with platform.registry.writing() as session:
            submission = submissions.get(session, self.subject)
            if submission.teardown_due_at is None:
                return None
            submission.teardown_run_id = request.run_id
        return request


@dataclass(frozen=True)
class Restart(Action):
    quietly: bool
    replace: bool
    """Delete it first, so that it is made from today's settings. The next pass may start it."""

    def apply(self, platform: Platform) -> None:
        with platform.registry.writing() as session:
            submission = submissions.get(session, self.subject)
            if not submission.status.live:
                return
            if not self.quietly:
                submissions.tell(session, submission, f"{RESTARTED}, and is being started again.")
        if self.replace and workloads.remove(platform, submission, submission.token):
            return
        services.start(platform, submission, submission.token)
        name = workloads.name_of(platform, submission, submission.token)
        if (state := platform.backend.service_state(name)) and state.url:
            Readdress(self.subject, self.reason, state.url).apply(platform)


@dataclass(frozen=True)
class Readdress(Action):
    url: str

    def apply(self, platform: Platform) -> None:
        with platform.registry.writing() as session:
            if (submission := submissions.get(session, self.subject)).status.live:
                submission.service_url = self.url


@dataclass(frozen=True)
class CloseAttempt(AfterRun):
    attempt_id: int

    def apply(self, platform: Platform) -> None:
        with platform.registry.writing() as session:
            attempt = session.get_one(Attempt, self.attempt_id)
            attempt.closed_at = attempt.closed_at or now()
            submission = submissions.get(session, self.subject)
        workloads.remove(platform, submission, attempt.token)


@dataclass(frozen=True)
class EndTurn(AfterRun):
    stage: Stage

    def apply(self, platform: Platform) -> None:
        measuring.end_turn(Run(platform, self.subject, self.stage, self.run_id))


@dataclass(frozen=True)
class DeleteWorkload(Action):
    def apply(self, platform: Platform) -> None:
        platform.backend.delete(self.subject)


@dataclass(frozen=True)
class DeleteFiles(Action):
    def apply(self, platform: Platform) -> None:
        platform.store.delete(self.subject)


@dataclass(frozen=True)
class CollectArtifact(Action):
    state: ArtifactState
    last_used_at: datetime

    def apply(self, platform: Platform) -> None:
        with platform.registry.writing() as session:
            artifact = next(
                (it for it in artifacts.unpinned(session) if self._is_as_seen(it)), None
            )
            if artifact is None or artifacts.is_being_written(session, artifact):
                return
            artifact.state = ArtifactState.WITHDRAWN  # from here on, nobody can pin it
        platform.store.delete(self.subject)
        with platform.registry.writing() as session:
            session.execute(delete(Artifact).filter_by(prefix=self.subject))

    def _is_as_seen(self, it: Artifact) -> bool:
        return (it.prefix, it.state, it.last_used_at) == (
            self.subject,
            self.state,
            self.last_used_at,
        )


@dataclass(frozen=True)
class Report(Action):
    """Something that only the operator may decide."""

    PREFIX = "reconcile/"

    @property
    def key(self) -> str:
        return self.PREFIX + self.subject

    def apply(self, platform: Platform) -> None:
        with platform.registry.writing() as session:
            alerts.raise_alert(session, self.key, self.reason)
