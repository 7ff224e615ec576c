"""One look at the registry, the cluster, the store and Airflow."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import select

from audition.backends.backend import ServiceState, Sighting
from audition.errors import AuditionError
from audition.lifecycle import services, workloads
from audition.lifecycle.platform import Platform
from audition.lifecycle.reconcile.actions import RESTARTED, RunStates
from audition.registry import artifacts
from audition.registry.columns import now
from audition.registry.tables import Alert, Artifact, Attempt, Event, Lease, Measurement, Submission
from audition.submission.runs import Dag, RunState, first_measurement
from audition.submission.status import Stage, Status

DAG_OF_STAGE = {Stage.PROFILE: Dag.PROFILE, Stage.SCORE: Dag.SCORE}


@dataclass(frozen=True)
class Surroundings:
    """What the cluster and the store hold."""

    site: str
    sightings: Sequence[Sighting] = ()
    folders: Set[str] = frozenset()
    """Each `artifacts/...` and `jobs/...` prefix in the store."""


@dataclass(frozen=True)
class Observation:
    at: datetime
    instance_id: str
    surroundings: Surroundings | AuditionError
    """An error means that they are unknown, and never that they are empty."""
    submissions: Sequence[Submission] = ()
    """Those that are unfinished, or of which something is still around."""
    attempts: Sequence[Attempt] = ()
    measurements: Sequence[Measurement] = ()
    replicas: Set[str] = frozenset()
    artifact_prefixes: Set[str] = frozenset()
    unpinned: Sequence[Artifact] = ()
    runs: Mapping[tuple[Dag, str], RunState] = field(default_factory=dict)
    services: Mapping[str, ServiceState | None] = field(default_factory=dict)
    """By submission, for those that should be answering on this site."""
    recent_restarts: Mapping[str, int] = field(default_factory=dict)
    open_alerts: Set[str] = frozenset()


def run_of(work: Attempt | Measurement) -> tuple[Dag, str]:
    return DAG_OF_STAGE.get(work.stage, Dag.SUBMIT), work.run_id


def observe(platform: Platform, run_state: RunStates) -> Observation:
    # Intent is recorded before anything is created. So by reading the registry second, we find
    # the record of everything of ours that we saw first.
    surroundings: Surroundings | AuditionError
    try:
        surroundings = seen = _look_around(platform)
    except AuditionError as error:
        surroundings, seen = error, Surroundings(site="")
    tokens = {sighting.labels.submission_token for sighting in seen.sightings}
    tokens |= {folder.rpartition("-")[2] for folder in seen.folders}
    relevant = (
        Submission.status.in_([Status.PENDING, Status.DEPLOYED])
        | Submission.teardown_due_at.is_not(None)
        | Submission.token.in_(tokens)
    )
    restarts = select(Event.submission_id).where(
        Event.message.startswith(RESTARTED), Event.created_at > now() - timedelta(hours=1)
    )
    with platform.registry.reading() as session:
        submissions = session.scalars(select(Submission).where(relevant)).all()
        attempts = session.scalars(select(Attempt).join(Submission).where(relevant)).all()
        measurements = session.scalars(select(Measurement)).all()
        replicas = {token for token in session.scalars(select(Lease.replica)) if token}
        prefixes = set(session.scalars(select(Artifact.prefix)))
        unpinned = artifacts.unpinned(session)
        recent_restarts = Counter(session.scalars(restarts))
        open_alerts = set(session.scalars(select(Alert.key)))

    states = {}
    try:
        for each in submissions:
            if each.status.live and each.service_url and each.site == seen.site:
                states[each.id] = services.state_of(platform, each, each.token)
    except AuditionError as error:
        surroundings = error
    runs = {run_of(attempt) for attempt in attempts if attempt.closed_at is None}
    runs.update(map(run_of, measurements), *map(_runs_that_owe, submissions))
    return Observation(
        at=now(),
        instance_id=platform.registry.instance_id,
        surroundings=surroundings,
        submissions=submissions,
        attempts=attempts,
        measurements=measurements,
        replicas=replicas,
        artifact_prefixes=prefixes,
        unpinned=unpinned,
        runs={run: run_state(*run) for run in runs},
        services=states,
        recent_restarts=recent_restarts,
        open_alerts=open_alerts,
    )


def measurements_owed(it: Submission) -> list[tuple[Dag, str]]:
    reports = {Dag.PROFILE: it.profile, Dag.SCORE: it.safety}
    return [(dag, first_measurement(dag, it.token)) for dag in reports if reports[dag] is None]


def _runs_that_owe(it: Submission) -> list[tuple[Dag, str]]:
    if it.status == Status.PENDING:
        return [(Dag.SUBMIT, it.run_id)]
    if it.status == Status.DEPLOYED:
        return measurements_owed(it)
    return [(Dag.TEARDOWN, it.teardown_run_id)] if it.teardown_run_id and it.teardown_due_at else []


def _look_around(platform: Platform) -> Surroundings:
    folders = {
        "/".join(stored.key.split("/")[:2])
        for root in (workloads.ARTIFACTS, workloads.JOBS)
        for stored in platform.store.objects(root)
    }
    return Surroundings(platform.backend.site(), platform.backend.sightings(), folders)
