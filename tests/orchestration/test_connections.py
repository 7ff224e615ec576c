"""Connections, as a task reads them. Airflow is kept out of the process of the tests."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.http_stub import answering

READ = """
import json
from audition.errors import AuditionError
from audition.orchestration.connections import _hub_token
from audition.orchestration.notifier import AlertNotifier

def outcome(action):
    try:
        return action()
    except AuditionError as error:
        return [error.fault, str(error)]

print(json.dumps({
    "tokens": [outcome(lambda: _hub_token(name)) for name in ("hub", None, "unread")],
    "alerts": [
        outcome(lambda: AlertNotifier("<!channel> x_v1", name).notify({}))
        for name in ("webhook", None, "unread", "mistyped")
    ],
}))
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    with answering(200) as webhook:
        passwords = {"HUB": "hf_token", "WEBHOOK": webhook.url, "MISTYPED": "http://[hunter2"}
        env = {
            f"AIRFLOW_CONN_{name}": json.dumps({"conn_type": "generic", "password": password})
            for name, password in passwords.items()
        } | {"AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow"))}
        command = [sys.executable, "-c", READ]
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]) | {"posted": webhook.bodies}


def test_a_hub_connection_that_cannot_be_read_is_our_fault_and_never_a_missing_token(seen):
    token, unnamed, (fault, message) = seen["tokens"]
    assert (token, unnamed, fault) == ("hf_token", None, "platform")
    assert "AUDITION_HUB_CONNECTION" in message


def test_an_alert_that_cannot_be_posted_never_counts_as_sent(seen):
    sent, only_logged, unread, mistyped = seen["alerts"]
    assert sent is only_logged is None
    assert unread[0] == mistyped[0] == "platform"
    assert "hunter2" not in mistyped[1]


def test_an_alert_mentions_nobody(seen):
    assert [json.loads(body) for body in seen["posted"]] == [{"text": "&lt;!channel&gt; x_v1"}]
