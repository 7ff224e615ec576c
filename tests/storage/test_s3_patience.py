"""How long a worker goes on asking an S3 that is away."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from audition.backends.backend import WORKER_VARIABLES
from audition.errors import Blocked, Unavailable
from audition.storage import s3_client
from audition.storage.locations import open_store
from tests.support.http_stub import answering

ATTEMPTS = int(WORKER_VARIABLES["AWS_MAX_ATTEMPTS"])
THREADS = 8


@pytest.fixture
def workers_store(monkeypatch):
    def workers_store(url):
        keys = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}
        place = {"AWS_ENDPOINT_URL": url, "AWS_CONFIG_FILE": os.devnull}
        for name, value in (WORKER_VARIABLES | keys | place).items():
            monkeypatch.setenv(name, value)
        return open_store("s3://bucket")

    monkeypatch.setattr(s3_client, "LONGEST_PAUSE_SECONDS", 0)
    return workers_store


@pytest.mark.parametrize(
    ("status", "attempts", "kind"),
    [(503, ATTEMPTS, Unavailable), (429, ATTEMPTS, Unavailable), (403, 1, Blocked)],
)
def test_each_thread_gets_all_of_its_attempts(workers_store, status, attempts, kind):
    with answering(status) as server, ThreadPoolExecutor(THREADS) as pool:
        store = workers_store(server.url)
        reads = [pool.submit(store.read, "key") for _ in range(THREADS)]
        assert {type(read.exception()) for read in reads} == {kind}
    assert len(server.bodies) == THREADS * attempts
