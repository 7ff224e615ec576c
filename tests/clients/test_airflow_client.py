"""What Airflow, or an ingress in front of it, may answer."""

import httpx
import pytest

from audition.clients.airflow import AirflowClient
from audition.errors import Blocked, NotFound, Rejected, Unavailable


def client(status, **response):
    transport = httpx.MockTransport(lambda _: httpx.Response(status, **response))
    return AirflowClient(httpx.Client(base_url="http://127.0.0.1", transport=transport))


@pytest.mark.parametrize(
    ("status", "response", "kind", "words"),
    [
        (200, {"html": "<title>Airflow</title>"}, Blocked, "Audition's plugin"),
        (308, {}, Blocked, "https://"),
        (401, {}, Blocked, "AUDITION_TOKEN"),
        (404, {"json": {"detail": "No such run."}}, NotFound, "404: No such run. "),
        (400, {"json": {"problems": [{"cause": "Bad.", "remedy": "Mend."}]}}, Rejected, "Bad."),
        (429, {"json": {"problems": [{"cause": "Busy.", "remedy": "Wait."}]}}, Unavailable, "Busy"),
        (502, {"html": "<h1>nginx</h1>"}, Unavailable, "502: Bad Gateway."),
    ],
)
def test_a_refusal_says_who_can_act_whether_streamed_or_not(status, response, kind, words):
    airflow = client(status, **response)
    for ask in (lambda: airflow.get("/votes"), lambda: list(airflow.stream("/votes"))):
        with pytest.raises(kind, match=words):
            ask()


def test_a_stream_is_handed_on_as_it_arrives_and_never_just_ends():
    def pieces():
        yield b"first"
        raise httpx.RemoteProtocolError("incomplete chunked read")

    stream = client(200, content=pieces()).stream("/votes")
    assert next(stream) == b"first"
    with pytest.raises(Unavailable):
        next(stream)
