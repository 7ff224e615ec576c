"""`python -m audition.worker KEY`: the one command of every pod and local job."""

import json
import logging
import sys
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

from audition.errors import AuditionError, Blocked, NotFound
from audition.settings import load_settings
from audition.storage.jobs import Job, Outcome, Workspace, write_outcome
from audition.storage.locations import open_store
from audition.storage.store import Store
from audition.submission.failure import Failure
from audition.threads import share_cores

log = logging.getLogger("audition.worker")

JOBS = {
    "quantize": "audition.quantization.job:QuantizeJob",
    "serve": "audition.serving.job:ServeJob",
    "stress": "audition.evaluation.jobs:StressJob",
    "profile": "audition.evaluation.jobs:ProfileJob",
    "score": "audition.evaluation.jobs:ScoreJob",
    "probe": "audition.storage.probe:ProbeJob",
}


def parse_job(document: bytes) -> Job[Any]:
    fields = json.loads(document)
    try:
        job: Job[Any] = resolve_name(JOBS[fields["kind"]]).model_validate(fields)
    except (KeyError, ValueError) as error:
        raise Blocked(
            "The worker does not understand its job.",
            "Run the same version of Audition in Airflow and in the worker image.",
        ) from error
    return job


def read_job(store: Store, key: str) -> Job[Any]:
    try:
        return parse_job(store.read(key))
    except NotFound as error:
        raise Blocked(
            "The worker cannot find its job.", "Give Airflow and the pods the same store."
        ) from error


def work(key: str) -> Outcome:
    settings = load_settings()
    store = open_store(settings.store_location)
    prefix = key.rpartition("/")[0]
    try:
        with TemporaryDirectory(prefix="audition-") as scratch:
            result = read_job(store, key).run(Workspace(settings, store, prefix, Path(scratch)))
        outcome = Outcome(result=result.model_dump(mode="json"))
    except Exception as error:
        outcome = Outcome(failure=Failure.of(error))
        log.error("%s", outcome.failure, exc_info=not isinstance(error, AuditionError))
    write_outcome(store, prefix, outcome)
    return outcome


if __name__ == "__main__":
    share_cores()
    logging.basicConfig(format="%(message)s", stream=sys.stdout)
    logging.getLogger("audition").setLevel(logging.INFO)
    sys.exit(1 if work(sys.argv[1]).failure else 0)
