"""Airflow on the kubernetes backend, with S3, PostgreSQL and a webhook for alerts."""

import json
import os
from contextlib import ExitStack, contextmanager

import psycopg

from audition.storage.locations import open_store
from audition.submission.runs import Dag, RunRequest
from tests.support.cluster import kubectl, leftovers
from tests.support.downloads import model_folder
from tests.support.http_stub import answering
from tests.support.models import JUDGE_MODEL, REWARD_MODEL
from tests.support.postgres import running_postgres
from tests.support.s3 import running_s3
from tests.support.stack import running_stack
from tests.support.waiting import eventually

HUB_TOKEN = "hf_NotARealTokenButJustAsSecret"
DATABASE_PASSWORD = "not-a-real-password-but-just-as-secret"


@contextmanager
def s3_for_pods():
    with running_s3(os.environ["K8S_NODE_IP"]) as server:
        variables = server.variables | {"HF_TOKEN": HUB_TOKEN}
        literals = [f"--from-literal={name}={value}" for name, value in variables.items()]
        kubectl("create", "secret", "generic", "audition-worker", *literals)
        yield server


def upload_model(s3, folder, name):
    """Gives its location as a source."""
    store = open_store(location := f"s3://models/{name}", s3.client)
    for path in folder.iterdir():
        store.upload(path, path.name)
    return location


@contextmanager
def cluster_stack(home, access, s3, **variables):
    with ExitStack() as servers:
        database = servers.enter_context(running_postgres()).new_database()
        webhook = servers.enter_context(answering(200))
        settings = access.variables | {
            "AUDITION_DATABASE_URL": database.replace("@", f":{DATABASE_PASSWORD}@"),
            "AUDITION_ALLOWED_ROOTS": f"s3://models,{model_folder(REWARD_MODEL)}",
            "AUDITION_S3_CONNECTION": "audition_s3",
            "AUDITION_HUB_CONNECTION": "audition_hub",
            "AUDITION_ALERTS_CONNECTION": "audition_alerts",
            "AUDITION_DEVICE": "cpu",  # the node's GPU is only a number
            "AUDITION_SLOTS": 2,
            "AUDITION_SLOT_MEMORY_GIB": 2,
            "AUDITION_SERVING_KERNELS": False,  # each pod would compile them anew
            "AUDITION_SERVING_REWARD_MODEL": model_folder(REWARD_MODEL),
            "AUDITION_EVALUATION_SAFETY_JUDGE": model_folder(JUDGE_MODEL),
            "AUDITION_KUBERNETES_SCHEDULE_TIMEOUT_SECONDS": 5,
            "AUDITION_LIFECYCLE_EXIT_TIMEOUT_SECONDS": 45,
            "AUDITION_LIFECYCLE_RETRY_DELAY_SECONDS": 0.1,
            "AUDITION_LIFECYCLE_PARKED_RETRY_SECONDS": 0.1,
            "AUDITION_LIFECYCLE_RECONCILE_INTERVAL_SECONDS": 86_400,  # tests trigger it
            "AUDITION_ARENA_INTERVAL_SECONDS": 86_400,
            "KUBECONFIG": os.devnull,
        }
        stack = servers.enter_context(running_stack(home, **settings | variables))
        _add_connections(stack, s3, webhook.url)
        stack.webhook, stack.database_url = webhook, database
        stack.store = open_store(settings["AUDITION_STORE_URL"], s3.client)
        yield stack


def _add_connections(stack, s3, webhook_url):
    endpoint = json.dumps({"endpoint_url": s3.url, "region_name": "us-east-1"})
    connections = {
        "audition_s3": {"conn_type": "aws", "login": s3.key_id, "password": s3.secret},
        "audition_hub": {"password": HUB_TOKEN},
        "audition_alerts": {"password": webhook_url},
    }
    connections["audition_s3"]["extra"] = endpoint
    for name, fields in connections.items():
        body = {"connection_id": name, "conn_type": "generic"} | fields
        stack.airflow.call("POST", "/api/v2/connections", body)


def reconcile(stack):
    """One whole run, as the schedule would make it."""
    stack.airflow.trigger(request := RunRequest.new(Dag.RECONCILE, {}))
    eventually(lambda: not stack.airflow.run_state(request.dag, request.run_id).active)


def wait_until_idle(stack, dag):
    eventually(lambda: all(run["end_date"] for run in stack.runs(dag)))


def alerts_about(stack, text):
    messages = [json.loads(body)["text"] for body in stack.webhook.bodies]
    return [message for message in messages if text in message]


def deployed(stack, source, **conf):
    submission_id = stack.submit(source, **conf)
    stack.wait_for(submission_id, "deployed")
    return submission_id


def story_of(stack, submission_id):
    return "\n".join(event.message for event in stack.airflow.story(submission_id).events)


def slots_held(stack, submission_id):
    """Straight from PostgreSQL."""
    with psycopg.connect(stack.database_url) as connection:
        query = "SELECT slots FROM leases WHERE submission_id = %s AND granted_at IS NOT NULL"
        return sum(slots for [slots] in connection.execute(query, [submission_id]))


def assert_cleared_away(stack, submission_id):
    stack.wait_for(submission_id, lambda record: record.status != "deployed")
    stack.wait_for(submission_id, lambda record: not record.teardown_pending)
    assert leftovers() == []
    assert slots_held(stack, submission_id) == 0
    assert [each.key for each in stack.store.objects("jobs") if submission_id in each.key] == []


def tear_down(stack, submission_id):
    stack.airflow.deactivate(submission_id)
    stack.wait_for(submission_id, "torndown")
    assert_cleared_away(stack, submission_id)


def logs_under(folder, pattern="*"):
    files = [path for path in folder.rglob(pattern) if path.is_file()]
    return "".join(path.read_text(errors="replace") for path in files)
