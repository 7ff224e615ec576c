"""Starting and stopping the local stack."""

import asyncio
import fcntl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import httpx

from audition.backends.local import GRACE_SECONDS, LocalBackend, free_port
from audition.backends.processes import DetachedProcess
from audition.clients.airflow import AirflowClient
from audition.clients.predictor import answers
from audition.errors import AuditionError, Blocked, Rejected, Unavailable
from audition.registry.database import Registry
from audition.settings import Settings
from audition.stack.airflow_settings import apply_airflow_settings
from audition.stack.environment import environment, project_file
from audition.stack.home import Address, Home
from audition.stack.supervisor import PARTS, python_module
from audition.submission.runs import Dag, RunRequest
from audition.submission.status import Status

READY_TIMEOUT_SECONDS = 300
MODELS_TIMEOUT_SECONDS = 60
PART_GRACE_SECONDS = 4


class Stack:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.home = Home(settings.home)
        self.supervisor = self.home.part("supervisor")

    def up(self, port: int) -> Address:
        """Returns once it would accept a submission. A start that fails leaves nothing running."""
        self.home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.home.root / "up.lock").open("a") as one_at_a_time:
            fcntl.flock(one_at_a_time, fcntl.LOCK_EX)
            return self._start(port)

    def _start(self, port: int) -> Address:
        if self.supervisor.running:
            raise Rejected(
                f"Audition is already running at {self.home.address().url}.",
                "Use it, or stop it first with `audition down`.",
            )
        self._stop_parts()  # those of a supervisor that was killed
        address = self._choose_address(port)
        Registry.open(self.settings.registry_location)
        env = environment(self.home, address)
        self._migrate_airflow(env)
        self.home.processes.mkdir(exist_ok=True)
        self.home.address_file.write_text(address.model_dump_json())
        try:
            self.supervisor.start(python_module("audition.stack.supervisor"), env)
            self._wait_until_ready(address)
            airflow = self.home.client()
            apply_airflow_settings(airflow, project_file("airflow_settings.yaml"))
            restart_models = RunRequest.new(Dag.RECONCILE, {}, "up")
            airflow.trigger(restart_models, even_if_paused=True)
        except BaseException:
            self.down()
            raise
        return address

    def wait_for_models(self) -> list[str]:
        """`reconcile` starts the deployed models again. Gives those that still do not answer."""
        airflow, deadline = self.home.client(), time.monotonic() + MODELS_TIMEOUT_SECONDS
        is_paused = airflow.call("GET", f"/api/v2/dags/{Dag.RECONCILE}")["is_paused"]
        while (silent := _silent_models(airflow)) and not is_paused and time.monotonic() < deadline:
            time.sleep(0.5)
        return silent

    def down(self) -> None:
        """Deployed models stop too. They stay deployed, and answer again after the next `up`."""
        self._stop_parts()
        backend = LocalBackend(self.settings)
        _stop([backend.process(each.name) for each in backend.sightings()], GRACE_SECONDS)

    def _stop_parts(self) -> None:
        self.supervisor.stop(PART_GRACE_SECONDS)
        self.home.address_file.unlink(missing_ok=True)
        _stop([self.home.part(name) for name in PARTS], PART_GRACE_SECONDS)

    def _choose_address(self, port: int) -> Address:
        _require_free(port, "choose another with --port")
        if "port" not in self.settings.gateway.model_fields_set:
            return Address(port=port, gateway_port=free_port((port + 1) % 65536))
        _require_free(self.settings.gateway.port, "choose another with AUDITION_GATEWAY_PORT")
        return Address(port=port, gateway_port=self.settings.gateway.port)

    def _migrate_airflow(self, env: dict[str, str]) -> None:
        done = self.home.airflow / f"migrated-to-{version('apache-airflow')}"
        if done.exists() and (self.home.airflow / "airflow.db").exists():
            return
        log = self.home.airflow / "migrate.log"
        with log.open("wb") as output:
            command = python_module("airflow", "db", "migrate")
            if subprocess.run(command, env=env, stdout=output, stderr=output).returncode:
                raise Blocked("Airflow's database could not be prepared.", f"Read {log}.")
        done.touch()

    def _wait_until_ready(self, address: Address) -> None:
        deadline = time.monotonic() + READY_TIMEOUT_SECONDS
        while missing := self._missing(address):
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"After {READY_TIMEOUT_SECONDS} s, the {missing} was still not ready.",
                    f"Read {self.home.part(missing).log}.",
                )
            time.sleep(0.3)

    def _missing(self, address: Address) -> str | None:
        try:
            airflow = self.home.client()
            # Its first request takes seconds, and a user's token would put a traceback in the log.
            airflow.call("GET", "/execution/health", headers={"Authorization": ""})
            health = airflow.call("GET", "/api/v2/monitor/health")
            dags = airflow.call("GET", "/api/v2/dags", params={"tags": "audition"})["dags"]
        except AuditionError:
            return "api-server"
        for name in ("scheduler", "triggerer"):
            if health[name]["status"] != "healthy":
                return name
        if set(Dag) - {dag["dag_id"] for dag in dags}:
            return "dag-processor"
        try:
            httpx.get(f"{address.gateway_url}/health", trust_env=False).raise_for_status()
        except httpx.HTTPError:
            return "gateway"
        return None


def _silent_models(airflow: AirflowClient) -> list[str]:
    return [
        model.submission_id
        for model in airflow.records(status=Status.DEPLOYED)
        if not (model.service_url and asyncio.run(answers(model.service_url, model.submission_id)))
    ]


def _require_free(port: int, remedy: str) -> None:
    if free_port(port) != port:
        raise Rejected(f"Port {port} is in use.", f"Stop whatever holds it, or {remedy}.")


def _stop(processes: list[DetachedProcess], grace_seconds: float) -> None:
    with ThreadPoolExecutor(max(len(processes), 1)) as pool:
        list(pool.map(lambda process: process.stop(grace_seconds), processes))
