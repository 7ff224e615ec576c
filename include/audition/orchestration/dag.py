"""What Audition's DAGs have in common."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, BaseOperator, Context, XComArg

from audition.settings import load_settings
from audition.submission.runs import Dag, RunRequest

SUBMISSION_IN_PARAMS = "{{ params.submission_id }}"

# The default, a logical date of "now", must be unique in its DAG: two triggers at once collide.
_TRIGGER: dict[str, Any] = {
    "logical_date": None,
    "openlineage_inject_parent_info": False,
    "skip_when_already_exists": True,
}


class TriggerAsIs(TriggerDagRunOperator):
    """A conf may hold a submitter's text, which Airflow would render as a template."""

    template_fields: Sequence[str] = ()


def audition_dag(
    dag_id: Dag,
    doc: str | None,
    *,
    submission_id: str = SUBMISSION_IN_PARAMS,
    max_active_runs: int = 10_000,
    **options: Any,
) -> DAG:
    """`submission_id` is the template from which the DAG's steps learn whom they work on.

    A run that waits holds no worker, and the registry keeps the queue, so by default Airflow is
    not asked to keep a second one.
    """
    default_args = {
        "owner": "audition",
        "submission_id": submission_id,
        # With the default delay, these tries outlast the Hub's rate limit of five minutes.
        "retries": 5,
        "retry_delay": timedelta(seconds=load_settings().lifecycle.retry_delay_seconds),
        "retry_exponential_backoff": 2.0,
    }
    return DAG(
        dag_id.value,
        description=doc and doc.partition("\n")[0],
        doc_md=doc,
        tags={"audition"},
        default_args=default_args,
        is_paused_upon_creation=False,
        max_active_runs=max_active_runs,
        **options,
    )


def trigger(dag: Dag, task_id: str, submission_id: str, run_id: str | None = None) -> BaseOperator:
    """A task that starts `dag` for one submission. The two ids may be templates."""
    return TriggerDagRunOperator(
        task_id=task_id,
        trigger_dag_id=dag.value,
        trigger_run_id=run_id,
        conf={"submission_id": submission_id},
        **_TRIGGER,
    )


def as_triggers(requests: Sequence[RunRequest]) -> list[dict[str, Any]]:
    """What a task returns for `trigger_each`."""
    return [
        {"trigger_dag_id": each.dag.value, "trigger_run_id": each.run_id, "conf": each.conf}
        for each in requests
    ]


def trigger_each(requests: XComArg, task_id: str) -> Any:
    """One mapped task for each run that was asked for."""
    return TriggerAsIs.partial(task_id=task_id, **_TRIGGER).expand_kwargs(requests)


def triggering_user(context: Context) -> str:
    return context["dag_run"].triggering_user_name or "airflow"
