"""The lifecycle's steps in one process, over a real registry and store and a cluster in memory.

This is for orders of events that real processes cannot be made to hit on demand. The same steps
run for real in tests/stack and tests/cluster.
"""

from dataclasses import dataclass, field
from functools import cached_property
from uuid import uuid4

from audition.backends.backend import Backend, ServiceState, Sighting
from audition.lifecycle import admission, deployment, teardown
from audition.lifecycle.jobs import close_attempt, open_attempt
from audition.lifecycle.platform import Platform
from audition.lifecycle.quantize import Quantize
from audition.lifecycle.reconcile.apply import apply, reconcile
from audition.lifecycle.reconcile.observation import observe
from audition.lifecycle.reconcile.plan import plan
from audition.lifecycle.run import Run
from audition.registry import alerts, submissions
from audition.registry.slots import Slots
from audition.settings import Settings
from audition.storage.artifacts import ArtifactWriter
from audition.storage.jobs import Outcome, write_outcome
from audition.submission.runs import RunState
from audition.submission.status import Stage


@dataclass
class MemoryCluster(Backend):
    identity: str = "cluster-a"
    workloads: dict = field(default_factory=dict)
    stuck: set = field(default_factory=set)
    error: Exception | None = None

    def site(self):
        self._answer()
        return self.identity

    def start(self, workload):
        self._answer()
        self.workloads.setdefault(workload.name, workload)

    def service_state(self, name):
        self._answer()
        return ServiceState(url=f"memory://{name}") if name in self.workloads else None

    def sightings(self):
        self._answer()
        return [Sighting(name, it.labels, f"pod {name}") for name, it in self.workloads.items()]

    def delete(self, name):
        self._answer()
        if name not in self.stuck:
            self.workloads.pop(name, None)

    def _answer(self):
        if self.error:
            raise self.error


class World:
    def __init__(self, folder, model, database_url=None, cluster=None, slots=2, **lifecycle):
        self.folder, self.model, self.cluster = folder, model, cluster or MemoryCluster()
        settings = Settings(
            home=folder,
            database_url=database_url,
            allowed_roots=[str(model.parent)],
            slots=slots,
            lifecycle=lifecycle,
        )
        self.platform = Platform(settings)
        vars(self.platform)["backend"] = self.cluster
        self.run_states = {}

    @cached_property
    def registry(self):
        return self.platform.registry

    def row(self, submission_id):
        with self.registry.reading() as session:
            return submissions.get(session, submission_id)

    def events(self, submission_id):
        with self.registry.reading() as session:
            return submissions.events(session, submission_id)

    def slots(self):
        with self.registry.reading() as session:
            return Slots.read(session, self.platform.capacity.slots)

    def alerts(self):
        with self.registry.reading() as session:
            return [alert.message for alert in alerts.open_alerts(session)]

    def artifacts(self):
        return {
            stored.key.rpartition("/")[0] for stored in self.platform.store.objects("artifacts")
        }

    def run(self, submission_id, stage, run_id=None):
        return Run(self.platform, submission_id, stage, run_id or self.row(submission_id).run_id)

    def register(self, **conf):
        run_id = uuid4().hex
        self.run_states[run_id] = RunState.RUNNING
        conf = {"model_repo": str(self.model)} | conf
        return admission.register(self.platform, run_id, "ada", conf)

    def enqueue(self):
        """A submission that needs one slot, without the time that preflight takes."""
        with self.run(self.register(), Stage.PREFLIGHT).changing() as (_, submission):
            submission.plan = {}
        return submission.id

    def admit(self, **conf):
        admission.preflight(self.run(submission_id := self.register(**conf), Stage.PREFLIGHT))
        self.take_slots(submission_id)
        return submission_id

    def take_slots(self, submission_id):
        return admission.take_slots(self.run(submission_id, Stage.SLOT))

    def start_quantizer(self, submission_id):
        """The job writes its files and its answer, and its pod is still there."""
        if (workload := open_attempt(self.run(submission_id, Stage.QUANTIZE), Quantize())) is None:
            return None
        self.cluster.start(workload)
        with ArtifactWriter(self.platform.store, workload.job.destination) as writer:
            writer.add(self.model / "config.json")
            writer.finish()
        result = {"profile": "int8", "source_bytes": 2, "artifact_bytes": 1}
        write_outcome(self.platform.store, workload.key.rpartition("/")[0], Outcome(result=result))
        return workload

    def finish_quantizer(self, submission_id):
        close_attempt(self.run(submission_id, Stage.QUANTIZE), Quantize())

    def quantize(self, submission_id):
        if self.start_quantizer(submission_id):
            self.finish_quantizer(submission_id)

    def serve(self, submission_id):
        run = self.run(submission_id, Stage.DEPLOY)
        deployment.deploy(run)
        with run.changing() as (_, submission):
            submission.service_url = f"memory://{self.service_of(submission_id)}"

    def mark_deployed(self, submission_id):
        deployment.mark_deployed(run := self.run(submission_id, Stage.STRESS))
        self.run_states[run.run_id] = RunState.SUCCESS

    def deploy(self, **conf):
        submission_id = self.admit(**conf)
        for step in (self.quantize, self.serve, self.mark_deployed):
            step(submission_id)
        return submission_id

    def service_of(self, submission_id):
        token = self.row(submission_id).token
        return next((name for name in self.cluster.workloads if name.endswith(token)), None)

    def deactivate(self, submission_id):
        with self.registry.writing() as session:
            return submissions.deactivate(session, submission_id, "Deactivated.", actor="ada")

    def tear_down(self, submission_id, **options):
        """None once it is done, or else what it waits for."""
        run = self.run(submission_id, Stage.TEARDOWN, uuid4().hex)
        teardown.begin(run, "ada", **options)
        teardown.delete_workloads(run)
        if remaining := teardown.pods_exited(run):
            return remaining
        teardown.free_slots(run)
        return teardown.release_artifact(run)

    def run_state(self, _, run_id):
        return self.run_states.get(run_id, RunState.MISSING)

    def plan(self):
        return plan(observe(self.platform, self.run_state), self.platform.settings.lifecycle)

    def apply(self, steps):
        return apply(self.platform, steps, self.run_state, saw_everything=True)

    def reconcile(self):
        return reconcile(self.platform, self.run_state)
