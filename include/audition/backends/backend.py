"""What the lifecycle needs of the place where things run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from audition.errors import AuditionError
from audition.storage.jobs import Job

WORKER_VARIABLES = {
    "AWS_MAX_ATTEMPTS": "30",  # two minutes: an hour's work should outlast an outage of S3
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
}


@dataclass(frozen=True)
class Labels:
    """What every object that we create carries. Nothing is deleted unless these are known to us."""

    instance_id: str
    submission_id: str
    submission_token: str
    token: str
    """The workload's own: its submission's for the service, or its replica's or attempt's."""


@dataclass(frozen=True)
class Workload:
    """A job or a service: `python -m audition.worker <key>`, with room to run."""

    name: str
    labels: Labels
    key: str
    job: Job[Any]
    """What is stored at the key, for a backend that must shape the pod to it."""
    gpus: int
    memory_bytes: int
    """Of the host, not of its GPUs."""
    disk_bytes: int


@dataclass(frozen=True)
class Sighting:
    """An object that exists right now. A workload may be several, all under its name."""

    name: str
    labels: Labels
    detail: str
    """What it is and what holds it, for a person: `pod x, Terminating, finalizer y`."""


@dataclass(frozen=True)
class ServiceState:
    url: str | None = None
    """Where to ask, once there is an address. The service is ready when the model answers there."""
    error: AuditionError | None = None
    """Why it will not become ready."""


class Backend(ABC):
    """A failed call raises `Unavailable` or `Blocked`: it means "unknown", never "absent"."""

    @abstractmethod
    def site(self) -> str:
        """An identity that differs between clusters, so that the wrong one is noticed."""

    @abstractmethod
    def start(self, workload: Workload) -> None:
        """Create a service, unless it exists already."""

    @abstractmethod
    def service_state(self, name: str) -> ServiceState | None:
        """None if there is no such service."""

    @abstractmethod
    def sightings(self) -> list[Sighting]:
        """Everything that any Audition made here, pods that are still terminating included."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Ask a workload to end. It is gone only when no longer sighted. Absent counts as done."""
