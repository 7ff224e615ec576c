"""From an observation to actions, each with its reason. Nothing here touches anything."""

from collections.abc import Iterator
from datetime import timedelta

from audition.backends.backend import ServiceState, Sighting
from audition.errors import AuditionError, Unavailable
from audition.lifecycle.reconcile import actions
from audition.lifecycle.reconcile.actions import Action, Report
from audition.lifecycle.reconcile.observation import (
    Observation,
    Surroundings,
    measurements_owed,
    run_of,
)
from audition.lifecycle.services import WasStopped
from audition.lifecycle.workloads import ARTIFACTS, jobs_prefix
from audition.registry.tables import ArtifactState, Submission
from audition.settings.lifecycle import LifecycleSettings
from audition.submission.runs import Dag, RunState
from audition.submission.status import Status

RESTARTS_BEFORE_ALERT = 3
TRIGGER_GRACE = timedelta(minutes=1)
TEARDOWN_RETRIES_TAKE = timedelta(minutes=15)
VANISHED = ServiceState(error=Unavailable("Its service has vanished.", "Find what deleted it."))
LEFT_ALONE = "The registry has no record of it, so it is left alone. Remove it if it is unwanted."


def plan(seen: Observation, settings: LifecycleSettings) -> list[Action]:
    steps = [step for each in seen.submissions for step in _unfinished(seen, each, settings)]
    if isinstance(seen.surroundings, AuditionError):
        # A teardown that is owed will meet the same trouble, and raise its own alert.
        if not any(each.teardown_due_at for each in seen.submissions):
            steps.append(Report("blind", f"Reconcile cannot look around. {seen.surroundings}"))
        return steps
    return [
        *steps,
        *_services(seen, seen.surroundings),
        *_abandoned_work(seen),
        *_workloads(seen, seen.surroundings, timedelta(seconds=settings.exit_timeout_seconds)),
        *_files(seen, seen.surroundings),
        *_artifacts(seen, seen.surroundings, timedelta(hours=settings.artifact_keep_hours)),
    ]


def _unfinished(seen: Observation, it: Submission, settings: LifecycleSettings) -> Iterator[Action]:
    if it.status == Status.PENDING:
        yield from _pipeline(seen, it)
    elif it.status == Status.DEPLOYED and it.deployed_at:
        yield from _measurements(seen, it, seen.at - it.deployed_at, settings)
    elif it.teardown_due_at and it.teardown_due_at <= seen.at:
        yield from _teardown(seen, it, seen.at - it.teardown_due_at, settings)


def _pipeline(seen: Observation, it: Submission) -> Iterator[Action]:
    state = seen.runs[Dag.SUBMIT, it.run_id]
    run = (Dag.SUBMIT, it.run_id, state)
    if state == RunState.FAILED or (not state.active and it.spec is None):
        yield actions.Fail(it.id, "Its run failed without recording why.", *run)
    elif not state.active:
        yield actions.Resume(it.id, f"It was still pending, and its run's state was {state}.", *run)


def _measurements(
    seen: Observation, it: Submission, age: timedelta, settings: LifecycleSettings
) -> Iterator[Action]:
    for dag, run_id in measurements_owed(it):
        state = seen.runs[dag, run_id]
        if state == RunState.MISSING and age > TRIGGER_GRACE:
            yield actions.Measure(it.id, f"Its {dag} was never triggered.", dag, run_id)
        hopeless = state == RunState.FAILED or age.total_seconds() > settings.job_timeout_seconds
        if dag == Dag.SCORE and it.withheld and hopeless:
            yield Report(
                f"unscored/{it.token}",
                f"{it.id} holds a slot but takes no traffic, as it has no safety score. "
                "Read its log, then trigger score_model for it or deactivate it.",
            )


def _teardown(
    seen: Observation, it: Submission, overdue: timedelta, settings: LifecycleSettings
) -> Iterator[Action]:
    state = seen.runs.get((Dag.TEARDOWN, it.teardown_run_id or ""), RunState.MISSING)
    if not state.active:
        reason = "Its parked teardown is due." if it.teardown_blocked else "No teardown is running."
        yield actions.TearDown(it.id, reason)
    longest_run = timedelta(seconds=settings.exit_timeout_seconds) + TEARDOWN_RETRIES_TAKE
    if overdue > longest_run and not it.teardown_blocked:
        yield Report(
            f"stalled/{it.token}",
            f"The teardown of {it.id} is not getting done, and may hold a GPU. "
            "Check that teardown_model is not paused, and that Airflow has free workers.",
        )


def _services(seen: Observation, around: Surroundings) -> Iterator[Action]:
    for it in seen.submissions:
        if it.status.live and it.site not in (None, around.site):
            yield Report(
                f"site/{it.site}",
                f"Live submissions run on {it.site}, but the settings lead to {around.site}. "
                "Point Audition back at that cluster.",
            )
        if it.id in seen.services:
            yield from _service(seen, it, seen.services[it.id] or VANISHED)


def _service(seen: Observation, it: Submission, state: ServiceState) -> Iterator[Action]:
    restarts = seen.recent_restarts.get(it.id, 0)
    crashed = state.error is not None and not isinstance(state.error, WasStopped)
    too_often = restarts >= RESTARTS_BEFORE_ALERT
    if state.error:
        quietly, replace = too_often or not crashed, crashed and restarts > 0
        yield actions.Restart(it.id, str(state.error), quietly, replace)
    elif state.url and state.url != it.service_url:
        yield actions.Readdress(it.id, "Its service has a new address.", state.url)
    why = state.error or "It is up just now."
    report = Report(f"stops/{it.token}", f"The service of {it.id} keeps stopping. {why}")
    # The alert stays open until a whole hour has passed without a restart.
    if (crashed and too_often) or (restarts and report.key in seen.open_alerts):
        yield report


def _abandoned_work(seen: Observation) -> Iterator[Action]:
    for attempt in seen.attempts:
        if attempt.closed_at is None and not (state := seen.runs[run_of(attempt)]).active:
            reason = f"The run of its {attempt.stage} job has ended."
            yield actions.CloseAttempt(
                attempt.submission_id, reason, *run_of(attempt), state, attempt.id
            )
    for turn in seen.measurements:
        if not (state := seen.runs[run_of(turn)]).active:
            reason = f"The run of its {turn.stage} ended without cleaning up."
            yield actions.EndTurn(turn.submission_id, reason, *run_of(turn), state, turn.stage)


def _workloads(seen: Observation, around: Surroundings, patience: timedelta) -> Iterator[Action]:
    closed_at = {attempt.token: attempt.closed_at for attempt in seen.attempts}
    for sighting in {sighting.name: sighting for sighting in around.sightings}.values():
        owner = _owner(seen, sighting)
        if owner is None:
            yield Report(f"unknown/{sighting.name}", f"Found {sighting.detail}. {LEFT_ALONE}")
        elif not owner.status.live:
            if owner.teardown_due_at is None:
                yield actions.DeleteWorkload(sighting.name, f"{owner.id} was torn down.")
        elif ended := closed_at.get(sighting.labels.token):
            yield actions.DeleteWorkload(sighting.name, "Its work is over.")
            if seen.at - ended > patience:
                yield Report(
                    f"lingers/{sighting.name}",
                    f"A deleted workload of {owner.id} will not go, and may hold a GPU: "
                    f"{sighting.detail}. Check its node and its finalizers.",
                )


def _files(seen: Observation, around: Surroundings) -> Iterator[Action]:
    for it in seen.submissions:
        finished = not it.status.live and it.teardown_due_at is None
        if finished and jobs_prefix(it) in around.folders:
            yield actions.DeleteFiles(jobs_prefix(it), f"{it.id} was torn down.")
    for folder in sorted(around.folders - seen.artifact_prefixes):
        if folder.startswith(f"{ARTIFACTS}/"):
            yield Report(f"unknown/{folder}", f"Found {folder} in the store. {LEFT_ALONE}")


def _artifacts(seen: Observation, around: Surroundings, keep: timedelta) -> Iterator[Action]:
    ours = [each for each in around.sightings if each.labels.instance_id == seen.instance_id]
    if any(_owner(seen, sighting) is None for sighting in ours):
        return  # this registry is a restored backup, and what it has forgotten may use any of them
    writers = {attempt.token for attempt in seen.attempts if attempt.closed_at is None}
    writers |= {sighting.labels.token for sighting in ours}
    for artifact in seen.unpinned:
        if artifact.state == ArtifactState.PUBLISHED:
            due, reason = artifact.last_used_at + keep <= seen.at, "Its keep period is over."
        else:
            due, reason = artifact.attempt_token not in writers, "It will never be used."
        if due:
            yield actions.CollectArtifact(
                artifact.prefix, reason, artifact.state, artifact.last_used_at
            )


def _owner(seen: Observation, sighting: Sighting) -> Submission | None:
    """The submission whose records account for a workload."""
    labels = sighting.labels
    owner = next((it for it in seen.submissions if it.token == labels.submission_token), None)
    if owner is None or labels.instance_id != seen.instance_id:
        return None
    recorded = {owner.token, *seen.replicas, *(attempt.token for attempt in seen.attempts)}
    return owner if labels.token in recorded or not owner.status.live else None
