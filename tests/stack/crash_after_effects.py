"""Airflow cluster policy for tests: a task gets `kill -9` after each side effect.

Each place that writes to the registry, the store or the backend kills its task once. The retry
gets past it, and dies at the next.
"""

import os
import signal
import traceback
from contextlib import contextmanager
from datetime import timedelta
from functools import wraps
from hashlib import sha256
from pathlib import Path

CRASHES = Path(os.environ["AUDITION_HOME"]) / "crashes"


def task_policy(task):
    if task.dag_id in os.environ["CRASHING_DAGS"].split():
        task.retries, task.retry_delay = 30, timedelta(0)
        task.retry_exponential_backoff = 0
        task.on_execute_callback = [arm]


def arm(context):
    from audition.backends.local import LocalBackend
    from audition.registry.database import Registry
    from audition.storage.folder import FolderStore

    def die_if_first_time():
        frames = [
            (it.filename, it.lineno)
            for it in traceback.extract_stack()
            if "audition" in it.filename
        ]
        place = CRASHES / f"{context['ti'].task_id}-{sha256(repr(frames).encode()).hexdigest()[:8]}"
        if not place.exists():
            place.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def then_die(effect):
        @wraps(effect)
        def wrapper(*arguments):
            effect(*arguments)
            die_if_first_time()

        return wrapper

    writing = Registry.writing

    @contextmanager
    def commit_then_die(registry):
        with writing(registry) as session:
            yield session
        die_if_first_time()

    Registry.writing = commit_then_die
    FolderStore.write, FolderStore.delete = (
        then_die(FolderStore.write),
        then_die(FolderStore.delete),
    )
    LocalBackend.start, LocalBackend.delete = (
        then_die(LocalBackend.start),
        then_die(LocalBackend.delete),
    )
