"""Input past each limit is refused by a real gateway that has little memory to spare."""

import socket
import sys

import httpx
import psutil
import pytest

from audition.registry.database import Registry
from tests.support.arena import HELLO, deploy
from tests.support.gateway import MIB, PAST_A_LIMIT, bearer, gateway_process, new_key
from tests.support.scripted import scripted

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")

SPARE_BYTES = 200 * MIB


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    registry = Registry.open(url := f"sqlite:///{tmp_path_factory.mktemp('limits')}/registry.db")
    with scripted(lambda _: "Hi") as predictor, gateway_process(url) as gateway:
        deploy(registry, "x", predictor.url), deploy(registry, "y", predictor.url)
        headers = bearer(new_key(registry)) | {"Content-Type": "application/json"}
        options = {"headers": headers, "timeout": 120, "trust_env": False}
        with httpx.Client(base_url=gateway.url, **options) as app:
            assert_serves(app)
            process = psutil.Process(gateway.pid)
            process.rlimit(psutil.RLIMIT_DATA, [process.memory_info().data + SPARE_BYTES] * 2)
            yield app
    registry.engine.dispose()


def assert_serves(app):
    app.post("/v1/battles", json={"messages": HELLO * 4096}).raise_for_status()


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/battles"])
@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_body_past_a_limit_is_refused_and_the_next_is_served(app, path, case):
    status, body = PAST_A_LIMIT[case]
    assert app.post(path, content=body()).status_code == status
    assert_serves(app)


def test_a_header_that_never_ends_is_cut_off(app):
    sent = 0
    with socket.create_connection((app.base_url.host, app.base_url.port)) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nX-Long: ")
        with pytest.raises(ConnectionError):
            while sent < SPARE_BYTES:
                connection.sendall(b"x" * MIB)
                sent += MIB
    assert sent < SPARE_BYTES / 4
    assert_serves(app)
