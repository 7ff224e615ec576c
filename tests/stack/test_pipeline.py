"""From a trigger, through chat, to `torndown`, on the real stack."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import psutil
import pytest

from audition.submission.runs import Dag, RunRequest
from tests.support.cli import audition
from tests.support.models import CHAT_MODEL, REWARD_MODEL, save_tiny_model
from tests.support.stack import assert_torn_down, running_stack
from tests.support.waiting import eventually

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running_stack(tmp_path_factory.mktemp("stack")) as stack:
        stack.pause(Dag.PROFILE, Dag.SCORE)
        yield stack


def test_a_real_model_goes_from_rest_trigger_through_chat_to_torndown(stack):
    login = {"username": "admin", "password": stack.home.password()}
    token = httpx.post(f"{stack.url}/auth/token", json=login).json()["access_token"]
    conf = {
        "model_repo": CHAT_MODEL,
        "generation_params": {"temperature": 0, "max_output_tokens": 16},
    }
    httpx.post(
        f"{stack.url}/api/v2/dags/submit_model/dagRuns",
        headers={"Authorization": f"Bearer {token}"},
        json={"logical_date": None, "dag_run_id": "by-rest", "conf": conf},
    ).raise_for_status()
    first = eventually(lambda: stack.airflow.records(run_id="by-rest"))[0].submission_id
    record = stack.wait_for(first, "deployed")
    assert (record.developer_uid, record.profile, record.model_size) == ("admin", "int8", "135M")
    assert re.fullmatch("[0-9a-f]{40}", record.revision)

    remote = {"AUDITION_URL": stack.url, "AUDITION_TOKEN": token}
    assert "Paris" in audition("chat", first, "What is the capital of France?", env=remote).stdout
    log = stack.cli("logs", first).stdout
    assert "p99" in log
    assert re.search(r"quantize \d+\.\d s", log)

    second = stack.json("resubmit", first, "--set", "generation_params.best_of=2", "--wait")
    assert (second["best_of"], second["reward_model"]) == (2, REWARD_MODEL)
    assert "Quantizing" not in stack.cli("logs", second["submission_id"]).stdout

    assert stack.json("deactivate", first, "--wait")["status"] == "torndown"
    assert stack.cli(
        "chat", second["submission_id"], "{bot_name} $(HOME) <|im_end|>"
    ).stdout.strip()
    assert "torndown" in stack.cli("chat", first, "Hello?", status=2).stderr
    assert_torn_down(stack, first, second["submission_id"])
    for path in stack.home.root.rglob("*log"):
        assert not any(secret in path.read_text() for secret in (token, login["password"])), path


def test_a_folder_is_profiled_and_scored_and_outlives_a_restart(stack, tiny_model):
    stack.pause(Dag.PROFILE, Dag.SCORE, paused=False)
    submission_id = stack.json(
        "submit", tiny_model, "--set", "generation_params.max_output_tokens=8"
    )["submission_id"]
    record = stack.wait_for(submission_id, lambda record: record.latencies and record.safety)
    assert record.latencies[0]["batch_size"] == 1
    assert 0 <= record.family_friendly_score <= 1
    eventually(lambda: len(stack.workloads(submission_id)) == 1)  # the replica has gone
    stack.pause(Dag.PROFILE, Dag.SCORE)

    stack.cli("down")
    assert stack.processes() == []
    assert stack.json("show", submission_id)["status"] == "deployed"
    assert "audition up" in stack.cli("submit", tiny_model, status=1).stderr
    started = stack.cli("up", "--port", stack.port, "--detach")
    stack.airflow = stack.home.client()
    assert stack.answers(submission_id) or f"{submission_id} does not answer yet" in started.stderr
    eventually(lambda: stack.answers(submission_id))
    assert_torn_down(stack, submission_id)


def test_bad_input_gets_the_same_message_by_cli_and_by_rest(stack, tmp_path):
    conf = {"model_repo": "a/b", "profil": "int8", "generation_params": {"top_p": 2}}
    (spec := tmp_path / "spec.json").write_text(json.dumps(conf))
    refusal = stack.cli("submit", spec, status=2).stderr
    record = stack.wait_for(stack.submit("", **conf), "failed")
    assert [f"Error: {problem}" for problem in record.failure.problems] == refusal.splitlines()
    eventually(lambda: stack.airflow.run_state(Dag.SUBMIT, record.run_id) == "failed")


def test_a_folder_that_the_owner_never_submitted_is_refused_by_rest(stack, tmp_path):
    record = stack.wait_for(stack.submit(tmp_path), "failed")
    assert record.stage == "preflight"
    assert "AUDITION_ALLOWED_ROOTS" in str(record.failure)
    assert_torn_down(stack, record.submission_id)


def test_deactivating_a_pending_submission_cancels_it(stack, tmp_path):
    submission_id = stack.json("submit", save_tiny_model(tmp_path / "cancelled", seed=7))[
        "submission_id"
    ]
    (job := eventually(lambda: stack.workloads(submission_id), poll=0.05)[0]).suspend()
    stack.airflow.trigger(RunRequest.teardown(submission_id))
    stack.wait_for(submission_id, "inactive")
    job.resume()
    record = stack.wait_for(submission_id, "torndown")
    assert record.stress_check is None
    assert_torn_down(stack, submission_id)
    eventually(lambda: stack.airflow.run_state(Dag.SUBMIT, record.run_id) == "success")


def test_triggers_that_arrive_together_are_all_accepted(stack):
    requests = [RunRequest.new(Dag.SUBMIT, {"model_repo": "a/b", "typo": 1}) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(stack.airflow.trigger, requests))
    records = [eventually(partial(stack.airflow.records, run_id=it.run_id))[0] for it in requests]
    assert len({record.submission_id for record in records}) == 8


def test_the_stack_listens_on_loopback_alone(stack):
    pids = {process.pid for process in stack.processes()}
    listening = [it for it in psutil.net_connections() if it.status == "LISTEN" and it.pid in pids]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}


def test_a_second_up_and_a_port_in_use_get_clear_messages(stack):
    assert stack.url in stack.cli("up", "--detach", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in audition("up", "--port", port, status=2).stderr
