"""The gateway, in this process or as one of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from itertools import repeat

import httpx
from fastapi.testclient import TestClient

from audition.backends.local import free_port
from audition.gateway.app import gateway_app
from audition.registry import keys
from audition.settings import Settings
from tests.support.arena import HELLO
from tests.support.waiting import eventually

MIB = 2**20
PAST_A_LIMIT = {
    "large": (413, lambda: bytes(2 * MIB)),
    "endless": (413, lambda: repeat(bytes(MIB), 1024)),
    "deep": (400, lambda: "[" * MIB),
    "many turns": (400, lambda: json.dumps({"messages": HELLO * 4097})),
    "many bad turns": (400, lambda: json.dumps({"messages": [{}] * 250_000})),
    "many keys": (400, lambda: json.dumps(dict.fromkeys(range(80_000), 0))),
    "many biases": (400, lambda: json.dumps({"logit_bias": dict.fromkeys(range(60_000))})),
    "long key": (400, lambda: json.dumps({"messages": HELLO, "k" * 1_000_000: 0})),
    "long number": (400, lambda: f'{{"max_tokens": {"9" * 1_000_000}}}'),
}
"""The status that refuses each, and what makes its body."""


def new_key(registry, name="test"):
    with registry.writing() as session:
        return keys.create(session, name, actor="alice")


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def gateway_client(registry, **settings):
    """Use it with `with`. It sends a valid key."""
    headers = bearer(new_key(registry))
    return TestClient(gateway_app(registry, Settings(**settings)), headers=headers)


@contextmanager
def gateway_process(database_url, **env):
    """`audition gateway`, with its address as `.url`. `env` holds variables by their full names."""
    port = free_port()
    env |= {"AUDITION_DATABASE_URL": database_url, "AUDITION_GATEWAY_PORT": port}
    command = [sys.executable, "-m", "audition", "gateway"]
    variables = os.environ | {name: str(value) for name, value in env.items()}
    with subprocess.Popen(command, env=variables) as process:
        process.url = f"http://127.0.0.1:{port}"
        try:
            eventually(lambda: _answers(process), poll=0.1)
            yield process
        finally:
            process.terminate()


def _answers(process):
    assert process.poll() is None, "the gateway exited"
    with suppress(httpx.RequestError):
        return httpx.get(f"{process.url}/health", trust_env=False).is_success
    return False
