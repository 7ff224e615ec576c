import json
import socket

import pytest

from audition.clients.predictor import BrokenModel, Busy
from audition.errors import AuditionError, Blocked, Rejected, Unavailable
from tests.support.scripted import Raw, failure, scripted, with_client

CHUNK = 'data: {"choices": []}\n\n'


async def read_stream(client):
    return [chunk async for chunk in client.stream_chat({})]


@pytest.mark.parametrize("call", [lambda client: client.chat({}), read_stream])
@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (failure(400, "The prompt is empty."), Rejected, "The prompt is empty."),
        (failure(500, {"message": "The logits are NaN."}), BrokenModel, "NaN"),
        (failure(500, "Out of memory."), Unavailable, "Out of memory."),
        (failure(429, "Busy."), Busy, "429"),
        (failure(404, "No such model."), Unavailable, "model's name"),
        (Raw(403, "RBAC: access denied"), Blocked, "403"),
        (Raw(502, "<html>Bad gateway</html>"), Unavailable, "502"),
        (Raw(200, "<html>Log in</html>"), Unavailable, "The predictor at"),
    ],
)
def test_a_failure_is_laid_at_the_right_door(call, answer, kind, words):
    with scripted([answer]) as server, pytest.raises(AuditionError, match=words) as raised:
        with_client(server.url, call)
    assert type(raised.value) is kind


def test_a_whole_stream_gives_its_chunks():
    with scripted([Raw(200, f"{CHUNK}: keep alive\n\n{CHUNK}data: [DONE]\n\n")]) as server:
        assert with_client(server.url, read_stream) == [{"choices": []}] * 2
    assert server.requests == [{"model": "model", "stream": True}]


@pytest.mark.parametrize(
    ("ending", "kind"),
    [("", Unavailable), (f"data: {json.dumps({'error': {'message': 'NaN'}})}\n\n", BrokenModel)],
)
def test_a_stream_that_breaks_off_is_not_taken_for_a_reply(ending, kind):
    with scripted([Raw(200, CHUNK + ending)]) as server, pytest.raises(kind):
        with_client(server.url, read_stream)


def test_a_dead_predictor_is_named_without_its_password():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(Unavailable, match=address) as raised:
            with_client(f"http://me:hunter2@{address}", lambda client: client.describe())
    assert "hunter2" not in str(raised.value)
