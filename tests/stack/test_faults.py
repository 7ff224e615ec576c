"""Real processes are killed or go away, and the stack gets back to agreement by itself."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from threading import Event, Thread

import psutil
import pytest

from audition.clients.airflow import segment
from audition.registry import submissions
from audition.registry.tables import Artifact
from audition.storage.artifacts import fetch_artifact
from audition.storage.locations import open_store
from audition.submission.runs import Dag, RunRequest
from tests.support.hub import Hub
from tests.support.models import save_tiny_model
from tests.support.stack import app_of, assert_chats_for_a_minute, assert_torn_down, running_stack
from tests.support.waiting import eventually

pytestmark = [pytest.mark.stack, pytest.mark.faults]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def new_model(models):
    """Each has weights of its own, so each is really quantized."""
    seeds = count(100)
    return lambda: save_tiny_model(models / f"model-{(seed := next(seeds))}", seed=seed)


@pytest.fixture(scope="module")
def hub():
    with Hub() as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        yield hub
        hub.shutdown()


@contextmanager
def away(hub):
    hub.shutdown()
    hub.socket.close()
    try:
        yield
    finally:
        hub.socket = socket.create_server(hub.server_address)
        Thread(target=hub.serve_forever, daemon=True).start()


@contextmanager
def rate_limited(hub):
    hub.outage = 429
    try:
        yield
    finally:
        hub.outage = None


@pytest.fixture(scope="module")
def stack(tmp_path_factory, models, postgres, hub):
    with running_stack(
        tmp_path_factory.mktemp("stack"),
        HF_ENDPOINT=hub.url,
        HF_HUB_CACHE=tmp_path_factory.mktemp("hub"),
        HF_HUB_DISABLE_IMPLICIT_TOKEN=1,
        HF_HUB_OFFLINE=0,
        AUDITION_DATABASE_URL=postgres.new_database(),
        AUDITION_ALLOWED_ROOTS=models,
        AUDITION_SLOTS=2,
        AUDITION_SERVING_KERNELS=False,
        AUDITION_LIFECYCLE_RECONCILE_INTERVAL_SECONDS=10,
        AUDITION_LIFECYCLE_RETRY_DELAY_SECONDS=10,
    ) as stack:
        stack.pause(Dag.PROFILE, Dag.SCORE, Dag.AUTO_DEACTIVATE)
        yield stack


@pytest.fixture(autouse=True)
def no_slot_is_left_held(stack):
    """So that one test's failure is not the next one's."""
    yield
    stack.pause(Dag.RECONCILE, paused=False)
    assert_torn_down(stack, *(it.submission_id for it in stack.airflow.records() if it.status.live))


def process_of(stack, submission_id, stage):
    return eventually(lambda: stack.workloads(submission_id, stage), poll=0.02)[0]


def run_path(stack, submission_id):
    return (
        f"/api/v2/dags/submit_model/dagRuns/{segment(stack.airflow.record(submission_id).run_id)}"
    )


def test_a_killed_quantizer_and_a_killed_predictor_are_started_again(stack, new_model):
    submission_id = stack.submit(new_model())
    for stage in ("quantize", "serve"):
        process_of(stack, submission_id, stage).kill()
    stack.wait_for(submission_id, "deployed")
    (deployed := process_of(stack, submission_id, "serve")).kill()
    eventually(lambda: deployed not in stack.workloads(submission_id))
    eventually(lambda: stack.answers(submission_id))
    assert_torn_down(stack, submission_id)


@pytest.mark.parametrize(
    ("part", "stage"),
    [("scheduler", "quantize"), ("triggerer", "serve"), ("api-server", "quantize")],
)
def test_a_submission_outlives_a_killed_part_of_airflow(stack, new_model, part, stage):
    submission_id = stack.submit(new_model())
    process_of(stack, submission_id, stage)
    psutil.Process(stack.home.part(part).pid).kill()
    eventually(lambda: stack.answers(submission_id))
    assert_torn_down(stack, submission_id)


def test_after_the_whole_stack_is_killed_models_answer_and_submissions_carry_on(stack, new_model):
    stack.wait_for(deployed := stack.submit(new_model()), "deployed")
    process_of(stack, interrupted := stack.submit(new_model()), "quantize")
    while victims := stack.processes():
        for victim in victims:
            with suppress(psutil.NoSuchProcess):
                victim.kill()
    stack.up()
    eventually(lambda: stack.answers(deployed) and stack.answers(interrupted))
    assert_torn_down(stack, deployed, interrupted)


def test_a_run_marked_failed_is_cleaned_up_and_clearing_it_submits_again(stack, new_model):
    submission_id = stack.submit(new_model())
    process_of(stack, submission_id, "serve").suspend()
    stack.airflow.call("PATCH", path := run_path(stack, submission_id), {"state": "failed"})
    record = stack.wait_for(submission_id, "failed")
    assert_torn_down(stack, submission_id)
    stack.airflow.call("POST", f"{path}/clear", {"dry_run": False})
    again = eventually(lambda: stack.airflow.records(run_id=record.run_id, status="deployed"))
    assert_torn_down(stack, again[0].submission_id)


def test_the_queue_keeps_its_order_when_a_waiting_run_is_deleted(stack, new_model):
    model, templates = new_model(), {"user_template": "{{ 7*7 }} {message}\n"}
    first, second, third, fourth = [stack.submit(model, formatter=templates) for _ in range(4)]
    stack.wait_for(first, "deployed"), stack.wait_for(second, "deployed")
    assert first in stack.wait_for(third, lambda record: record.waits_for).waits_for
    lost_run = stack.airflow.record(third).run_id
    stack.pause(Dag.RECONCILE)  # Airflow deletes only a run that has ended
    eventually(lambda: all(run["state"] != "running" for run in stack.runs(Dag.RECONCILE)))
    stack.airflow.call("PATCH", path := run_path(stack, third), {"state": "failed"})
    stack.airflow.call("DELETE", path)
    stack.pause(Dag.RECONCILE, paused=False)
    stack.wait_for(third, lambda record: record.run_id != lost_run)
    assert_torn_down(stack, first)
    resumed = stack.wait_for(third, "deployed")
    (run,) = [run for run in stack.runs(Dag.SUBMIT) if run["dag_run_id"] == resumed.run_id]
    assert run["conf"]["formatter"]["user_template"] == templates["user_template"]
    assert stack.airflow.record(fourth).waits_for
    assert_torn_down(stack, second, third, fourth)


def test_a_repo_submitted_twice_at_once_outlives_one_of_its_quantizers(stack, new_model, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(stack.submit, [new_model()] * 2)
    eventually(lambda: stack.workloads(f"({first}|{second})", "quantize"), poll=0.02)[0].kill()
    assert first != second
    for submission_id in (first, second):
        stack.wait_for(submission_id, "deployed")
    with stack.registry.reading() as session:
        [pinned] = {submissions.get(session, each).artifact_id for each in (first, second)}
        artifact = session.get_one(Artifact, pinned)
    store = open_store(stack.settings.store_location)
    attempts = f"artifacts/{artifact.key[:16]}-*"
    eventually(lambda: list(store.folder("").glob(attempts)) == [store.folder(artifact.prefix)])
    fetch_artifact(store, artifact.prefix, tmp_path)  # it checks every hash


def test_confs_past_the_limits_fail_and_hold_up_nobody(stack, new_model):
    def nested(depth):
        return json.loads("[" * depth + "]" * depth)

    too_deep = RunRequest.new(Dag.SUBMIT, {"model_repo": "a/b", "x": nested(200)})
    stack.airflow.trigger(too_deep)
    for value, cause in ((nested(100), "no such key"), ("x" * 10**7, "larger than the limit")):
        assert cause in str(stack.wait_for(stack.submit("a/b", x=value), "failed").failure)
    stack.wait_for(stack.submit(new_model()), "deployed")
    assert stack.airflow.records(run_id=too_deep.run_id) == []  # Airflow cannot start its tasks


@pytest.fixture
def app(stack, new_model):
    stack.wait_for(champion := stack.submit(new_model()), "deployed")
    with app_of(stack, champion) as app:
        yield app


def test_a_database_that_is_away_for_a_minute_is_never_the_submitters_fault(
    stack, new_model, postgres, app
):
    submission_id = stack.submit(new_model())
    process_of(stack, submission_id, "quantize")
    postgres.stop()
    try:
        assert_chats_for_a_minute(app)
    finally:
        postgres.start()
    eventually(lambda: stack.answers(submission_id))


@pytest.mark.parametrize("outage", [away, rate_limited])
def test_a_minute_without_the_hub_is_waited_out(stack, new_model, hub, app, outage):
    """It meets one submission in the middle of its download, and another in preflight."""
    repos = [f"team/{outage.__name__}-{number}" for number in (1, 2)]
    for repo in repos:
        hub.publish(repo, new_model())
    downloading, begun = Event(), Event()

    def break_off(name):
        if name.endswith(".safetensors") and not downloading.is_set():
            downloading.set()
            begun.wait()
            raise ConnectionResetError

    hub.before_download = break_off
    early = stack.submit(repos[0])
    eventually(downloading.is_set)
    with outage(hub):
        begun.set()
        late = stack.submit(repos[1])
        assert_chats_for_a_minute(app)
        eventually(lambda: re.search("A try failed: .*Hub", str(stack.airflow.story(late))))
    stack.wait_for(early, "deployed")
    assert_torn_down(stack, early)
    stack.wait_for(late, "deployed")


def test_a_hub_that_outlasts_every_try_is_still_our_fault(stack, hub):
    with rate_limited(hub):
        record = stack.wait_for(stack.submit("team/any"), "failed", timeout=1200)
    assert (record.failure.fault, "429" in str(record.failure)) == ("platform", True)
    assert_torn_down(stack, record.submission_id)
