"""Every check that must run where Airflow's settings and connections are."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from secrets import token_hex

from audition.backends.capacity import GIB
from audition.doctor.findings import Caution, Finding
from audition.doctor.variables import check_variables
from audition.errors import AuditionError, Blocked, Problem
from audition.evaluation.judges.source import pin_judge
from audition.lifecycle.platform import Platform
from audition.toolchain import can_compile

LEAST_FREE_BYTES = 5 * GIB


def examine(platform: Platform) -> Iterator[Finding]:
    yield Finding.of("settings", check_variables)
    yield Finding.of("database", partial(_database, platform))
    yield Finding.of("store", partial(_store, platform))
    if platform.settings.backend == "kubernetes":
        from audition.doctor.cluster import examine_cluster

        yield from examine_cluster(platform)
    else:
        yield Finding.of("machine", partial(_machine, platform))
    yield Finding.of("judge", partial(_judge, platform))
    yield Finding.of("reward model", partial(_reward_model, platform))


def _database(platform: Platform) -> str:
    registry = platform.registry
    instance_id, dialect = registry.instance_id, registry.engine.dialect.name
    if platform.settings.backend == "kubernetes" and dialect == "sqlite":
        raise Caution(
            "The registry is an SQLite file, which Airflow's pods and the gateway cannot share.",
            "Unless they all run on this one machine, set AUDITION_DATABASE_URL to PostgreSQL.",
        )
    return f"The registry {instance_id} is open, on {dialect}."


def _store(platform: Platform) -> str:
    store, prefix = platform.store, f"doctor/{token_hex(4)}"
    store.write(f"{prefix}/trial", b"trial")
    store.read(f"{prefix}/trial")
    store.delete(prefix)
    location = platform.settings.store_location
    if (folder := store.folder("")) and (free := shutil.disk_usage(folder).free) < LEAST_FREE_BYTES:
        raise Caution(
            f"{location} has only {free / GIB:.1f} GiB free.",
            "Free some space, or move it with AUDITION_STORE_URL.",
        )
    return f"{location} can be written, read, listed and cleared."


def _machine(platform: Platform) -> str:
    capacity = platform.capacity
    if not find_spec("torch"):
        raise Blocked("torch is not installed, so no job can run.", "Install the `local` extra.")
    if capacity.device == "cuda" and not _has_gpu():
        raise Blocked(
            "AUDITION_DEVICE is cuda, but nvidia-smi finds no GPU.",
            "Install NVIDIA's driver, or unset AUDITION_DEVICE.",
        )
    if capacity.device == "cuda" and not can_compile():
        raise Blocked(
            "The GPU's kernels need a C compiler and Python's headers.",
            "Install them: on Debian or Ubuntu, gcc and python3-dev.",
        )
    return f"Slots: {capacity.slots} of {capacity.slot_bytes / GIB:g} GiB, on {capacity.device}."


def _has_gpu() -> bool:
    with suppress(OSError):
        return b"GPU " in subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout
    return False


def _judge(platform: Platform) -> str:
    evaluation = platform.settings.evaluation
    try:
        with platform.sources(anywhere=True) as sources:
            pin_judge(evaluation.safety_judge, sources)
    except AuditionError as error:
        # With a floor, a model that cannot be scored never takes traffic.
        kind = Caution if evaluation.safety_floor is None else Blocked
        raise kind.of(error.problems) from error
    return f"{evaluation.safety_judge} can be read."


def _reward_model(platform: Platform) -> str:
    source = platform.settings.serving.reward_model
    try:
        with platform.sources() as sources:
            sources.pin_classifier(source)
    except AuditionError as error:
        another = "To use another, set AUDITION_SERVING_REWARD_MODEL."
        raise Caution.of(
            Problem(problem.cause, f"{problem.remedy} {another}") for problem in error.problems
        ) from error
    return f"{source} can be read."
