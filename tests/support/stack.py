"""The real local stack, driven as its users drive it."""

import re
import time
from contextlib import contextmanager, suppress
from functools import cached_property
from secrets import token_hex

import httpx
import psutil

from audition.backends.local import free_port
from audition.errors import AuditionError
from audition.registry import slots
from audition.registry.database import Registry
from audition.settings import Settings
from audition.stack.home import Home
from audition.submission.runs import Dag, RunRequest
from tests.support.arena import HELLO
from tests.support.cli import audition, audition_json
from tests.support.gateway import bearer
from tests.support.models import JUDGE_MODEL, REWARD_MODEL
from tests.support.waiting import eventually

QUICK = {
    "AUDITION_SLOTS": "4",
    "AUDITION_LIFECYCLE_RETRY_DELAY_SECONDS": "1",
    "AUDITION_SERVING_REWARD_MODEL": REWARD_MODEL,
    "AUDITION_EVALUATION_SAFETY_JUDGE": JUDGE_MODEL,
    "AUDITION_EVALUATION_SAFETY_MAX_REPLIES": "8",
    "AUDITION_EVALUATION_MAX_REPLY_TOKENS": "4",
    "AUDITION_EVALUATION_PROFILE_STEP_SECONDS": "0.2",
    "AUDITION_EVALUATION_PROFILE_MAX_CALLERS": "3",
    "AUDITION_EVALUATION_PROFILE_INPUT_TOKENS": "64",
}
SHORT_REPLIES = {"max_output_tokens": 8}


class LocalStack:
    def __init__(self, home, env):
        self.home, self.port = Home(home), free_port()
        self.env = QUICK | env | {"AUDITION_HOME": str(home)}
        self.settings = Settings(home=home, database_url=env.get("AUDITION_DATABASE_URL"))
        self.url = f"http://127.0.0.1:{self.port}"

    @cached_property
    def registry(self):
        return Registry.open(self.settings.registry_location)

    def up(self):
        self.cli("up", "--port", self.port, "--detach")
        self.airflow = self.home.client()
        self.gateway_url = self.home.address().gateway_url

    def cli(self, *arguments, **options):
        return audition(*arguments, env=self.env, **options)

    def json(self, *arguments, **options):
        return audition_json(*arguments, env=self.env, **options)

    def submit(self, model, **conf):
        """Trigger `submit_model` through REST, and give the submission's id."""
        conf = {"model_repo": str(model), "generation_params": SHORT_REPLIES} | conf
        self.airflow.trigger(request := RunRequest.new(Dag.SUBMIT, conf))
        return eventually(lambda: self.airflow.records(run_id=request.run_id))[0].submission_id

    def wait_for(self, submission_id, condition, timeout=300):
        """The record, once it has the status or meets the condition."""

        def look():
            record = self.airflow.record(submission_id)
            if condition(record) if callable(condition) else record.status == condition:
                return record
            assert callable(condition) or not record.failure, str(record.failure)
            return None

        try:
            return eventually(look, timeout)
        except AssertionError as error:
            error.add_note(self.cli("logs", submission_id).stdout)
            raise

    def answers(self, submission_id):
        with suppress(AuditionError):
            self.airflow.chat(submission_id, [{"role": "user", "content": "Hello."}])
            return True
        return False

    def runs(self, dag):
        return self.airflow.call("GET", f"/api/v2/dags/{dag}/dagRuns", params={"order_by": "-id"})[
            "dag_runs"
        ]

    def pause(self, *dags, paused=True):
        for dag in dags:
            self.airflow.call("PATCH", f"/api/v2/dags/{dag}", {"is_paused": paused})

    def processes(self):
        """Every live process that works in this home, whoever keeps track of it."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.cwd().startswith(str(self.home.root)):
                    found.append(process)
        return found

    def workloads(self, submission_id, stage=""):
        """The processes of a submission's jobs and services, or of one: `serve`, `quantize`."""
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                if re.search(f"jobs/{submission_id}-\\w+/{stage}", " ".join(process.cmdline())):
                    found.append(process)
        return found


@contextmanager
def running_stack(home, **env):
    """`env` holds variables by their full names. AUDITION_ALLOWED_ROOTS admits test models."""
    stack = LocalStack(home, {name: str(value) for name, value in env.items()})
    try:
        stack.up()
        yield stack
    finally:
        stack.cli("down")
    assert stack.processes() == []


@contextmanager
def app_of(stack, champion):
    """An app's client of the gateway, with a key of its own, once `champion` is this model."""
    stack.airflow.post("/champion", {"submission_id": champion})
    headers = bearer(stack.airflow.post("/keys", {"name": token_hex(4)})["key"])
    options = {"headers": headers, "timeout": 300, "trust_env": False}
    with httpx.Client(base_url=stack.gateway_url, **options) as app:
        eventually(lambda: chat(app).json().get("model") == champion)
        yield app


def chat(app):
    return app.post("/v1/chat/completions", json={"model": "champion", "messages": HELLO})


def assert_chats_for_a_minute(app):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        chat(app).raise_for_status()
        time.sleep(2)


def assert_torn_down(stack, *submission_ids):
    """Deactivate them, and check that nothing of them is left and no event came twice."""
    for submission_id in submission_ids:
        stack.airflow.deactivate(submission_id)
    for submission_id in submission_ids:
        stack.wait_for(submission_id, lambda record: not record.teardown_pending)
        story = stack.airflow.story(submission_id)
        told = [
            (event.stage, event.message) for event in story.events if event.stage or event.status
        ]
        assert len(told) == len(set(told))
        eventually(lambda it=submission_id: not stack.workloads(it))
        with stack.registry.reading() as session:
            assert slots.leases(session, submission_id) == []
