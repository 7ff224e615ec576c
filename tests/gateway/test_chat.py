from concurrent.futures import ThreadPoolExecutor
from threading import Event

import openai
import pytest
from sqlalchemy import select

from audition.gateway.access import Allowance
from audition.registry import champions, keys
from audition.registry.arena_tables import ApiKey
from tests.support.arena import HELLO, change, deploy
from tests.support.gateway import bearer, gateway_client, gateway_process, new_key
from tests.support.scripted import Raw, failure
from tests.support.waiting import eventually


@pytest.fixture
def database_url(tmp_path):
    """Chat reads a copy of the registry, so one kind of database will do."""
    return f"sqlite:///{tmp_path / 'registry.db'}"


def chat(gateway, model="x_v1", headers=None, **options):
    body = {"model": model, "messages": HELLO, **options}
    return gateway.post("/v1/chat/completions", json=body, headers=headers)


def promote(registry, model):
    with registry.writing() as session:
        champions.promote(session, model, actor="alice")


def test_the_official_client_lists_chats_and_streams(registry, database_url, pair):
    promote(registry, "y_v1")
    with gateway_process(database_url) as gateway:
        client = openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=new_key(registry))
        reply = client.chat.completions.create(model="champion", messages=HELLO)
        assert reply.model == reply.choices[0].message.content == "y_v1"
        chunks = client.chat.completions.create(model="x_v1", messages=HELLO, stream=True)
        assert [chunk.choices[0].delta.content for chunk in chunks] == list("x_v1")
        assert [model.id for model in client.models.list()] == ["champion", *pair]
        assert client.models.retrieve("champion").owned_by == "audition"
        with pytest.raises(openai.NotFoundError, match="These do: x_v1, y_v1"):
            client.chat.completions.create(model="gpt-4", messages=HELLO, stream=True)
        with pytest.raises(openai.AuthenticationError, match="unknown or revoked"):
            client.with_options(api_key="aud_wrong").models.list()


def test_only_the_parameters_that_the_app_set_are_passed_on(gateway, predictor):
    assert chat(gateway, temperature=0, stop=[], seed=None).is_success
    assert predictor.requests == [
        {"model": "x_v1", "messages": HELLO, "temperature": 0, "stop": []}
    ]


def test_champion_follows_promotions_and_never_falls_to_another_model(gateway, registry):
    assert "no champion yet" in chat(gateway, "champion").text
    promote(registry, "x_v1")
    assert chat(gateway, "champion").json()["model"] == "x_v1"
    promote(registry, "y_v1")
    eventually(lambda: chat(gateway, "champion").json()["model"] == "y_v1")
    change(registry, "y_v1", status="inactive")
    eventually(lambda: chat(gateway, "champion").status_code == 503)


def test_a_model_takes_no_traffic_until_it_clears_the_safety_floor(gateway, registry, predictor):
    model = deploy(registry, "unchecked", predictor.url, withheld=True)
    assert chat(gateway, model).status_code == 404
    change(registry, model, withheld=False)
    eventually(lambda: chat(gateway, model).is_success)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (failure(500, "NaN"), 502),
        (failure(403, "no"), 502),
        (failure(400, "Too long."), 400),
        (failure(429, "Busy."), 429),
    ],
)
def test_a_models_failure_is_told_without_its_address(gateway, predictor, answer, status, stream):
    predictor.script = lambda _: answer
    response = chat(gateway, stream=stream)
    assert (response.status_code, "Retry-After" in response.headers) == (status, status == 429)
    assert "127.0.0.1" not in response.json()["error"]["message"]


def test_a_stream_that_breaks_off_ends_in_an_error(gateway, predictor):
    predictor.script = lambda _: Raw(200, 'data: {"choices": []}\n\n')
    text = chat(gateway, stream=True).text
    assert "failed to reply" in text
    assert "[DONE]" not in text


def test_a_key_is_stored_hashed_and_stops_working_when_revoked(gateway, registry):
    key = new_key(registry, "mobile")
    eventually(lambda: chat(gateway, headers=bearer(key)).is_success)
    with registry.writing() as session:
        assert key[4:] not in str(session.execute(select(ApiKey.__table__)).all())
        keys.revoke(session, "mobile")
    eventually(lambda: chat(gateway, headers=bearer(key)).status_code == 401)
    assert chat(gateway).is_success


def test_every_route_but_health_and_metrics_needs_a_key(gateway):
    del gateway.headers["Authorization"]
    statuses = {
        path: gateway.request(method, path).status_code
        for path, methods in gateway.get("/openapi.json").json()["paths"].items()
        for method in methods
    }
    assert len(statuses) == 7
    assert [path for path, status in statuses.items() if status != 401] == ["/health", "/metrics"]


def test_a_key_over_its_rate_waits_and_others_do_not(registry, pair):
    other = new_key(registry, "other")
    with gateway_client(registry, gateway={"requests_per_second": 0.001}) as gateway:
        first, second = chat(gateway), chat(gateway)
        assert (first.status_code, second.status_code) == (200, 429)
        assert 0 < int(second.headers["Retry-After"]) <= 1000
        assert chat(gateway, headers=bearer(other)).is_success


def test_calls_do_not_pile_up_behind_a_frozen_model_nor_hold_up_another(registry, pair, predictor):
    thawed = Event()
    predictor.script = lambda request: (request["model"] == "y_v1" or thawed.wait()) and "Hi"
    limit = {"max_calls_per_model": 2}
    with gateway_client(registry, gateway=limit) as gateway, ThreadPoolExecutor(2) as pool:
        held = [pool.submit(chat, gateway) for _ in range(2)]
        try:
            eventually(lambda: len(predictor.requests) == 2, poll=0.02)
            assert [chat(gateway, model).status_code for model in pair] == [429, 200]
        finally:
            thawed.set()
        assert all(call.result().is_success for call in held)
        assert chat(gateway).is_success


def test_an_allowance_saves_up_ten_seconds_and_refills_at_its_rate():
    allowance = Allowance(per_second=2)
    assert [allowance.take(0) for _ in range(21)] == [0] * 20 + [0.5]
    assert [allowance.take(1) for _ in range(3)] == [0, 0, 0.5]
    assert sum(allowance.take(1000) == 0 for _ in range(100)) == 20


def test_an_oversized_or_malformed_request_reaches_no_model(gateway, predictor):
    assert chat(gateway, user="x" * 2**20).status_code == 413
    assert "Did you mean temperature?" in chat(gateway, temprature=1).text
    assert predictor.requests == []


def test_metrics_count_by_route_and_not_by_path(gateway):
    chat(gateway)
    gateway.post("/v1/battles/123/vote", json={"winner": "a", "voter": "ann"})
    metrics = gateway.get("/metrics").text
    assert 'audition_gateway_chats_total{model="x_v1"} 1.0' in metrics
    assert 'count{route="/v1/battles/{battle_id}/vote",status="404"} 1.0' in metrics
