"""Jobs and services as processes of this machine."""

import json
import os
import shutil
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

from audition.backends.backend import (
    WORKER_VARIABLES,
    Backend,
    Labels,
    ServiceState,
    Sighting,
    Workload,
)
from audition.backends.processes import DetachedProcess
from audition.errors import Unavailable
from audition.settings import Settings
from audition.storage.folder import FolderStore

LOOPBACK = "127.0.0.1"
GRACE_SECONDS = 20


def free_port(preferred: int = 0) -> int:
    try:
        with socket.create_server((LOOPBACK, preferred)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        if not preferred:
            raise
        return free_port()


class LocalBackend(Backend):
    def __init__(
        self, settings: Settings, hub_token: Callable[[], str | None] = lambda: None
    ) -> None:
        self._settings, self._hub_token = settings, hub_token
        self._root = settings.home / "workloads"
        self._notes = FolderStore(self._root)

    def site(self) -> str:
        return "local"

    def process(self, name: str) -> DetachedProcess:
        return DetachedProcess(self._root / name)

    def start(self, workload: Workload) -> None:
        process = self.process(workload.name)
        if process.running:
            return
        port = free_port(self._port(workload.name) or 0)  # a restart keeps its address
        note = {"labels": asdict(workload.labels), "port": port}
        self._notes.write(f"{workload.name}/workload.json", json.dumps(note).encode())
        scratch = process.folder / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        command = [sys.executable, "-P", "-m", "audition.worker", workload.key]
        process.start(command, self._environment(port) | {"TMPDIR": str(scratch)})

    def service_state(self, name: str) -> ServiceState | None:
        if (port := self._port(name)) is None:
            return None
        if self.process(name).running:
            return ServiceState(url=f"http://{LOOPBACK}:{port}")
        return ServiceState(
            error=Unavailable(
                "The predictor's process ended.",
                "It may have run out of memory: close other programs or deactivate a model.",
            )
        )

    def sightings(self) -> list[Sighting]:
        found = []
        for path in self._root.glob("*/workload.json"):
            with suppress(FileNotFoundError):  # deleted since it was listed
                name, labels = path.parent.name, Labels(**json.loads(path.read_text())["labels"])
                pid = self.process(name).pid
                found.append(Sighting(name, labels, f"process {pid}" if pid else f"folder {name}"))
        return found

    def delete(self, name: str) -> None:
        process = self.process(name)
        process.stop(GRACE_SECONDS)
        if not process.running:
            shutil.rmtree(process.folder, ignore_errors=True)

    def _port(self, name: str) -> int | None:
        with suppress(FileNotFoundError):
            return int(json.loads((self._root / name / "workload.json").read_text())["port"])
        return None

    def _environment(self, port: int) -> dict[str, str]:
        """Like a pod's: the store and the Hub, and nothing of Airflow's or the registry's."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("AIRFLOW", "_AIRFLOW", "AUDITION_"))
        }
        return inherited | {
            "AUDITION_HOME": str(self._settings.home),
            "AUDITION_STORE_URL": self._settings.store_location,
            "AUDITION_SERVING_HOST": LOOPBACK,
            "AUDITION_SERVING_PORT": str(port),
            **WORKER_VARIABLES,
            **({"HF_TOKEN": token} if (token := self._hub_token()) else {}),
        }
