"""Refits the ratings, and retires a beaten model when a challenger waits for its slot.

At most one model goes in a run, and never the champion. One that is failing goes only if that
lasts for hours. The log of `retire` says why it did or did not; `audition retire --dry-run` says
the same at any time. Pausing this DAG stops retirements, but also the keep period of conversations
and the ratings of a large arena.

**If a run fails**, it could not reach the registry. The next run starts afresh, so there is no need
to rerun. If a retired model's teardown was not triggered, `reconcile` triggers it.
"""

import logging
from datetime import timedelta
from typing import Any

from airflow.sdk import task

from audition.arena import archive, ratings, retirement
from audition.orchestration.connections import open_platform
from audition.orchestration.dag import as_triggers, audition_dag, trigger_each
from audition.settings import load_settings
from audition.submission.runs import Dag, RunRequest

log = logging.getLogger(__name__)

TIMEOUT = timedelta(minutes=30)


@task(retries=0, execution_timeout=TIMEOUT)
def refit_ratings() -> None:
    platform = open_platform()
    ratings.refit(platform.registry, platform.settings.arena)


@task(retries=0, execution_timeout=TIMEOUT)
def retire() -> list[dict[str, Any]]:
    platform = open_platform()
    plan = retirement.retire(platform.registry, platform.settings.arena, platform.capacity.slots)
    log.info("%s", plan)
    retired = plan.retirement
    return as_triggers([RunRequest.teardown(retired.submission_id)] if retired else [])


@task(retries=0, execution_timeout=TIMEOUT)
def forget_conversations() -> int:
    platform = open_platform()
    return archive.forget_conversations(platform.registry, platform.settings.arena)


interval = timedelta(seconds=load_settings().arena.interval_seconds)
with audition_dag(Dag.AUTO_DEACTIVATE, __doc__, schedule=interval, max_active_runs=1):
    teardowns = retire()
    refit_ratings() >> teardowns
    trigger_each(teardowns, "trigger_teardown")
    forget_conversations()
