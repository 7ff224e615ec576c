import shutil
from pathlib import Path

import pytest

from audition.registry import slots
from audition.submission.runs import Dag
from tests.support.stack import assert_torn_down, running_stack
from tests.support.waiting import eventually

pytestmark = pytest.mark.stack


def crashing_stack(home, model, *dags):
    (config := home / "airflow/config").mkdir(parents=True)
    (home / "crashes").mkdir()
    policy = Path(__file__).with_name("crash_after_effects.py")
    shutil.copy(policy, config / "airflow_local_settings.py")
    return running_stack(home, AUDITION_ALLOWED_ROOTS=model, CRASHING_DAGS=" ".join(dags))


def killed_tasks(home):
    return {path.name.rpartition("-")[0] for path in (home / "crashes").iterdir()}


def test_tasks_that_are_killed_after_each_side_effect_still_converge(tmp_path, tiny_model):
    with crashing_stack(tmp_path, tiny_model, Dag.SUBMIT, Dag.TEARDOWN) as stack:
        stack.pause(Dag.PROFILE, Dag.SCORE)
        stack.wait_for(submission_id := stack.submit(tiny_model), "deployed", timeout=600)
        assert stack.answers(submission_id)
        assert (len(stack.airflow.records()), len(stack.workloads(submission_id))) == (1, 1)
        assert_torn_down(stack, submission_id)
    expected = {"register", "quantize", "deploy", "mark_deployed", "delete", "free_slot"}
    assert killed_tasks(tmp_path) >= expected


@pytest.mark.faults
def test_so_do_those_that_measure_a_model_and_restart_it(tmp_path, tiny_model):
    with crashing_stack(tmp_path, tiny_model, Dag.PROFILE, Dag.SCORE, Dag.RECONCILE) as stack:
        submission_id = stack.submit(tiny_model)
        stack.wait_for(submission_id, lambda it: it.latencies and it.safety, timeout=1200)
        for dag in (Dag.PROFILE, Dag.SCORE):
            eventually(lambda dag=dag: [run["state"] for run in stack.runs(dag)] == ["success"])
        with stack.registry.reading() as session:
            assert len(slots.leases(session, submission_id)) == 1
        [service] = stack.workloads(submission_id)
        service.kill()
        eventually(lambda: service not in stack.workloads(submission_id))
        eventually(lambda: stack.answers(submission_id))
        assert_torn_down(stack, submission_id)
    expected = {"start_replica", "benchmark", "delete_replica", "score", "reconcile"}
    assert killed_tasks(tmp_path) >= expected
