"""After any one failure of the cluster or the store, all comes right, or one alert says why."""

import os
import signal
import subprocess
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import psutil
import psycopg
import pytest
import yaml

from audition.backends.local import free_port
from audition.backends.processes import DetachedProcess
from audition.submission.runs import Dag, RunRequest
from tests.support.cluster import held_by_finalizer, kubectl, leftovers, objects, without_right
from tests.support.cluster_stack import (
    alerts_about,
    assert_cleared_away,
    deployed,
    logs_under,
    reconcile,
    slots_held,
    story_of,
    tear_down,
    upload_model,
    wait_until_idle,
)
from tests.support.http_stub import answering
from tests.support.models import save_tiny_model
from tests.support.stack import app_of, assert_chats_for_a_minute
from tests.support.waiting import eventually

pytestmark = [pytest.mark.cluster, pytest.mark.faults]

# The job waits for the test's word, so that a fault is sure to meet it running.
WHEN_TOLD = 'until [ -e /tmp/go ]; do sleep 0.2; done; exec python -m audition.worker "$0"'
HELD = {"command": ["sh", "-c", WHEN_TOLD]}


@pytest.fixture
def new_source(s3, tmp_path):
    """A model that has no artifact yet."""
    return upload_model(s3, save_tiny_model(tmp_path), tmp_path.name)


@pytest.fixture
def held_job(stack, access, new_source):
    """A submission, and its quantizer's pod once that is running."""
    with access.pods_with(HELD):
        pod = running_pod(submission_id := stack.submit(new_source))
    eventually(lambda: task(stack, "quantize")["state"] == "deferred")
    return submission_id, pod


def running_pod(submission_id):
    running = ["--field-selector=status.phase=Running", f"-laudition/submission={submission_id}"]
    [pod] = eventually(lambda: objects("pods", *running))
    return pod["metadata"]


def let_go(pod):
    kubectl("exec", pod["name"], "--", "touch", "/tmp/go")


def task_path(stack, task_id):
    run_id = stack.runs(Dag.SUBMIT)[0]["dag_run_id"]
    return f"/api/v2/dags/{Dag.SUBMIT}/dagRuns/{run_id}/taskInstances/{task_id}"


def task(stack, task_id):
    return stack.airflow.call("GET", task_path(stack, task_id))


def parked(stack, submission_id, cause):
    record = stack.wait_for(submission_id, lambda it: cause in str(it.teardown_blocked))
    wait_until_idle(stack, Dag.TEARDOWN)
    assert (record.status, slots_held(stack, submission_id)) == ("inactive", 1)


def recovers_after_one_alert(stack, submission_id):
    reconcile(stack)
    stack.wait_for(submission_id, "torndown")
    assert_cleared_away(stack, submission_id)
    assert len(alerts_about(stack, submission_id)) == 1


@contextmanager
def another_cluster():
    """A second, empty API server with a namespace of the same name. Gives the way to it."""
    admin = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())["users"][0]["user"]
    server = f"https://127.0.0.1:{(port := free_port())}"
    command = f"""kube-apiserver --etcd-servers http://127.0.0.1:2379 --etcd-prefix /another
        --bind-address 127.0.0.1 --secure-port {port} --advertise-address 10.244.0.2
        --client-ca-file ca.crt --tls-cert-file server.crt --tls-private-key-file server.key
        --service-account-issuer https://another --service-account-key-file sa.crt
        --service-account-signing-key-file sa.key --service-cluster-ip-range 10.97.0.0/24"""
    folder = Path(admin["client-key"]).parent
    with subprocess.Popen(command.split(), cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            create = ["kubectl", "--server", server, "create", "namespace", "audition"]
            eventually(lambda: subprocess.run(create, capture_output=True).returncode == 0)
            yield {"server": server, "user": admin}
        finally:
            process.kill()


def test_a_job_whose_pod_is_deleted_runs_again(stack, held_job):
    submission_id, pod = held_job
    kubectl("delete", "pod", pod["name"])
    stack.wait_for(submission_id, "deployed")
    assert "was deleted before it had finished" in story_of(stack, submission_id)
    tear_down(stack, submission_id)


def test_a_job_whose_process_is_killed_runs_again(stack, held_job):
    submission_id, _ = held_job
    for process in psutil.process_iter(["cmdline"]):  # only the cluster's own can be seen from here
        if WHEN_TOLD in (process.info["cmdline"] or []):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    stack.wait_for(submission_id, "deployed")
    assert "exit code 137" in story_of(stack, submission_id)
    tear_down(stack, submission_id)


def test_a_job_outlives_a_killed_triggerer_and_an_api_outage(stack, access, held_job):
    submission_id, pod = held_job
    with answering(500) as server, access.leading_to(server=server.url):
        DetachedProcess(stack.home.processes / "triggerer").stop(grace_seconds=0)
        eventually(lambda: len(server.bodies) > 4)
    let_go(pod)
    stack.wait_for(submission_id, "deployed")
    assert task(stack, "quantize")["try_number"] == 1
    tear_down(stack, submission_id)


def test_the_try_after_a_killed_worker_reattaches_to_its_pod(stack, access, new_source):
    # The task reads the patch just before it creates the pod, and the registry just after. A pipe
    # stops it at the first, while a lock is taken that stops it at the second.
    with access.pods_with(HELD), psycopg.connect(stack.database_url) as registry:
        patch = access.pod_patch.read_text()
        access.pod_patch.unlink()
        os.mkfifo(access.pod_patch)
        submission_id = stack.submit(new_source)
        with access.pod_patch.open("w") as pipe:
            registry.execute("LOCK TABLE submissions")
            pipe.write(patch)
        pod = running_pod(submission_id)
        os.kill(task(stack, "quantize")["pid"], signal.SIGKILL)
        access.pod_patch.unlink()
        access.pod_patch.write_text(patch)
    logs = stack.home.airflow / "logs"
    eventually(lambda: f"Reattached to {pod['name']}" in logs_under(logs, "task_id=quantize/*"))
    assert [each["metadata"]["uid"] for each in objects("pods")] == [pod["uid"]]
    let_go(pod)
    stack.wait_for(submission_id, "deployed")
    assert task(stack, "quantize")["try_number"] == 2
    tear_down(stack, submission_id)


def test_a_task_that_is_marked_failed_takes_its_pod_with_it(stack, held_job):
    submission_id, _ = held_job
    stack.pause(Dag.TEARDOWN)
    try:
        stack.airflow.call("PATCH", task_path(stack, "quantize"), {"new_state": "failed"})
        eventually(lambda: not leftovers())
    finally:
        stack.pause(Dag.TEARDOWN, paused=False)
    stack.wait_for(submission_id, "failed")
    assert_cleared_away(stack, submission_id)


def test_deactivating_a_pending_submission_ends_its_job(stack, held_job):
    tear_down(stack, held_job[0])
    wait_until_idle(stack, Dag.SUBMIT)
    assert leftovers() == []


@contextmanager
def s3_outage(s3, status):
    """Nothing at its address, or a server that gives this status to everything."""
    s3.stop()
    try:
        address = (s3.host, s3.ports["s3.port"])
        with answering(status, address=address) if status else nullcontext():
            yield
    finally:
        s3.start()


@pytest.mark.parametrize("status", [None, 429])
def test_a_job_waits_out_an_s3_outage_while_chat_goes_on(stack, s3, tiny_source, request, status):
    champion = deployed(stack, tiny_source)
    submission_id, pod = request.getfixturevalue("held_job")
    with app_of(stack, champion) as app, s3_outage(s3, status):
        let_go(pod)
        assert_chats_for_a_minute(app)
    stack.wait_for(submission_id, "deployed")
    stack.airflow.deactivate(champion)
    stack.wait_for(champion, "torndown")
    tear_down(stack, submission_id)


def test_a_service_that_vanishes_or_loses_its_pod_comes_back(stack, tiny_source):
    submission_id = deployed(stack, tiny_source)
    kubectl("delete", "pods", "--all")
    eventually(lambda: stack.answers(submission_id))
    kubectl("delete", "deployments,services", "--all", "--cascade=foreground")
    reconcile(stack)
    eventually(lambda: stack.answers(submission_id))
    tear_down(stack, submission_id)


def test_a_slot_is_held_for_as_long_as_a_pod_is_stuck_terminating(stack, tiny_source):
    submission_id = deployed(stack, tiny_source)
    with held_by_finalizer(objects("pods")[0]["metadata"]["name"]):
        stack.airflow.deactivate(submission_id)
        parked(stack, submission_id, "finalizer example.org/hold")
    recovers_after_one_alert(stack, submission_id)


def test_a_cluster_that_errs_refuses_or_is_another_frees_nothing(stack, access, tiny_source):
    submission_id = deployed(stack, tiny_source)
    before = objects("pods,services,deployments")

    with another_cluster() as another, answering(500) as erring:
        faults = {
            "answered 500": lambda: access.leading_to(server=erring.url),
            "answered 403": lambda: without_right("list", "deployments"),
            "but the settings lead to": lambda: access.leading_to(**another),
        }
        for fault in faults.values():
            with fault():
                reconcile(stack)
            assert stack.airflow.record(submission_id).status == "deployed"
        assert alerts_about(stack, "Point Audition back at that cluster")
        assert kubectl("--server", another["server"], "get", "all", "-o", "name") == ""
        for cause, fault in faults.items():
            with fault():
                stack.airflow.trigger(RunRequest.teardown(submission_id))
                parked(stack, submission_id, cause)

    assert objects("pods,services,deployments") == before
    recovers_after_one_alert(stack, submission_id)


def test_a_service_that_crashes_fails_its_submission_and_leaves_its_output(
    stack, access, tiny_source
):
    crash = "case $0 in */serve-*) echo first; echo last; exit 3;; esac"
    script = f'{crash}; exec python -m audition.worker "$0"'
    with access.pods_with({"command": ["sh", "-c", script]}):
        submission_id = stack.submit(tiny_source)
        record = stack.wait_for(submission_id, "failed")
    assert record.stage == "deploy"
    assert "with exit code 3: last" in record.failure.problems[0].cause
    logs = logs_under(stack.home.airflow / "logs", "task_id=wait_until_ready/*")
    assert r"first\nlast" in logs
    assert_cleared_away(stack, submission_id)
