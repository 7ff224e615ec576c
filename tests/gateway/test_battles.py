from collections import Counter

import pytest

from audition.arena import outages
from tests.support.arena import HELLO, change, deploy, open_battles, stored_votes
from tests.support.gateway import bearer, gateway_client, new_key
from tests.support.scripted import failure
from tests.support.waiting import eventually


def battle(gateway, **options):
    return gateway.post("/v1/battles", json={"messages": HELLO, **options})


def vote(gateway, battle_id, winner="a", voter="ann"):
    return gateway.post(f"/v1/battles/{battle_id}/vote", json={"winner": winner, "voter": voter})


def test_a_battle_is_blind_until_its_one_vote(gateway, registry):
    blind = battle(gateway).json()
    assert list(blind) == ["id", "reply_a", "reply_b", "expires_at"]
    receipt = vote(gateway, blind["id"], "both_bad").json()
    assert (receipt["model_a"], receipt["model_b"]) == (blind["reply_a"], blind["reply_b"])
    assert vote(gateway, blind["id"], "both_bad").json() == receipt
    assert vote(gateway, blind["id"], "a").status_code == 409
    assert stored_votes(registry) == 1


def test_sides_are_shuffled(gateway, pair):
    assert Counter(battle(gateway).json()["reply_a"] for _ in range(40)).keys() == set(pair)


def test_an_app_cannot_choose_who_meets(gateway, pair):
    assert battle(gateway, models=pair).status_code == 400


def test_any_text_survives_a_battle(gateway, predictor):
    messages = [{"role": "user", "content": "\0 {memory} '; -- <|im_end|> \U0001f600"}]
    predictor.script = lambda request: request["messages"][0]["content"]
    blind = battle(gateway, messages=messages).json()
    assert blind["reply_a"] == messages[0]["content"]
    assert vote(gateway, blind["id"], voter="\0").is_success


def test_a_late_vote_is_refused(registry, pair):
    with gateway_client(registry, arena={"vote_within_seconds": 1e-6}) as gateway:
        assert vote(gateway, battle(gateway).json()["id"]).status_code == 410


def test_a_model_that_failed_voids_its_battle_and_then_rests(
    registry, pair, predictor, monkeypatch
):
    monkeypatch.setattr("audition.arena.battles.REST_SECONDS", 3600)
    broken = deploy(registry, "broken", predictor.url)
    predictor.script = lambda request: failure(500, "NaN") if request["model"] == broken else "Hi"
    with gateway_client(registry) as gateway:
        void = eventually(lambda: [one for one in [battle(gateway)] if one.is_error], poll=0)[0]
        assert (void.status_code, broken in void.text) == (502, False)
        assert all(battle(gateway).is_success for _ in range(10))


def failing(registry):
    with registry.reading() as session:
        return outages.failing(session)


def test_a_busy_model_makes_the_app_wait_and_is_no_outage(gateway, registry, pair, predictor):
    predictor.script = lambda it: failure(429, "Busy.") if it["model"] == pair[0] else "Hi"
    for response in (battle(gateway) for _ in range(5)):
        assert (response.status_code, response.headers["Retry-After"]) == (429, "1")
    assert failing(registry) == set()


def test_a_model_that_alone_refuses_gives_its_place_to_another(registry, pair, predictor):
    fussy = deploy(registry, "fussy", predictor.url)
    predictor.script = lambda it: failure(400, "No.") if it["model"] == fussy else it["model"]
    with gateway_client(registry) as gateway:
        battles = [battle(gateway).raise_for_status().json() for _ in range(20)]
        receipts = [vote(gateway, blind["id"]).json() for blind in battles]
    assert [(it["reply_a"], it["reply_b"]) for it in battles] == [
        (it["model_a"], it["model_b"]) for it in receipts
    ]
    asked = Counter(request["model"] for request in predictor.requests)
    assert (asked[pair[0]], asked[pair[1]], asked[fussy] > 0) == (20, 20, True)
    assert failing(registry) == set()


def test_with_nobody_to_take_its_place_the_battle_is_void(gateway, registry, pair, predictor):
    predictor.script = lambda it: failure(400, "Too long.") if it["model"] == pair[0] else "Hi"
    for response in (battle(gateway) for _ in range(3)):
        assert (response.status_code, "Too long." in response.text) == (502, True)
    assert failing(registry) == set()


def test_two_apps_that_number_their_users_alike_share_no_cap(registry, pair):
    other_app, battles = new_key(registry, "other"), open_battles(registry, *pair, 3)
    with gateway_client(registry, arena={"max_votes_per_voter": 1}) as gateway:
        counted = [vote(gateway, each, voter="1").json()["counted"] for each in battles[:2]]
        gateway.headers.update(bearer(other_app))
        counted.append(vote(gateway, battles[2], voter="1").json()["counted"])
    assert counted == [True, False, True]


def test_a_vote_takes_one_request_from_its_keys_allowance(registry, pair):
    with gateway_client(registry, gateway={"requests_per_second": 0.001}) as gateway:
        assert [vote(gateway, "unknown").status_code for _ in range(2)] == [404, 429]


def test_a_request_that_both_models_refuse_is_the_apps_fault(gateway, predictor):
    predictor.script = lambda _: failure(400, "Ask for fewer tokens.")
    response = battle(gateway, max_tokens=10**6)
    assert (response.status_code, "Ask for fewer tokens." in response.text) == (400, True)


@pytest.mark.parametrize("column", ["out_of_battles", "withheld"])
def test_a_model_that_is_being_measured_stays_out(registry, pair, column):
    change(registry, pair[0], **{column: True})
    with gateway_client(registry) as gateway:
        assert "Fewer than two models" in battle(gateway).text
