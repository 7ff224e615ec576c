"""What the pages say, and to whom. None of these tests changes the shared registry."""

import csv
import re
from concurrent.futures import ThreadPoolExecutor
from html import escape, unescape
from io import StringIO
from threading import Event

import httpx
import pytest
from fastapi.testclient import TestClient

from audition.console.app import create_console
from audition.errors import Blocked
from audition.lifecycle import measuring
from audition.lifecycle.platform import Platform
from audition.settings import Settings
from audition.submission.failure import Failure
from audition.submission.record import Record
from audition.submission.status import Stage
from tests.support.arena import deploy, enqueue, vote
from tests.support.console import MARKUP, serving_console
from tests.support.lifecycle import World
from tests.support.waiting import eventually

VIEWER = {"X-Viewer": "yes"}


def words(response):
    assert response.headers["content-type"].startswith("text/html")
    return " ".join(unescape(re.sub(r"<.*?>", " ", response.text, flags=re.DOTALL)).split())


def listed(http, address):
    return re.findall(r'<a href="submissions/(\w+)"', http.get(address).text)


def link(response, text):
    return unescape(re.search(rf'href="([^"]*)"[^>]*>{text}<', response.text)[1])


def test_the_leaderboard_sorts_filters_and_pages(http, world):
    champion, rival, retired, parked = map(
        world.ids.get, ["champion", "rival", "retired", "parked"]
    )
    assert listed(http, "") == [champion, rival, retired, parked]
    by_throughput = link(http.get(""), "Throughput")
    assert listed(http, by_throughput) == [retired, champion, rival, parked]
    assert listed(http, link(http.get(by_throughput), "Throughput"))[0] == rival
    assert listed(http, link(http.get(by_throughput), "Deployed")) == [champion, rival]
    assert listed(http, link(http.get(""), "Failed")) == [world.ids["failed"]]
    assert listed(http, "?search=keep") == [champion]
    second = link(http.get("?limit=2&sort=safety"), "Next")
    assert listed(http, second) == [retired, parked]
    assert listed(http, link(http.get(second), "Previous")) == [champion, rival]


def test_a_judges_votes_are_kept_apart(http, world):
    people, judges = words(http.get("")), words(http.get("?panel=judges"))
    assert "456 votes" in people and "model-labelled" not in people
    assert "10 votes" in judges and "model-labelled" in judges
    assert listed(http, "?panel=judges")[0] == world.ids["rival"]


def test_the_export_has_every_page_and_no_formula(http):
    rows = list(csv.DictReader(StringIO(http.get("leaderboard.csv?limit=1&offset=1").text)))
    assert [row["model_name"] for row in rows] == ["Keeper", MARKUP, "'=Old guard", "Stuck"]


def test_a_submissions_page_names_every_field_of_its_record(http, world):
    for submission_id in world.ids.values():
        shown = re.findall(r"\w+", words(http.get(f"submissions/{submission_id}")))
        assert set(Record.model_fields) - set(shown) == set()


@pytest.mark.parametrize(
    ("role", "told"),
    [
        ("failed", f"Failed in the quantize stage The weights {MARKUP} hold NaN. What to do: Tr"),
        ("retired", "Why it was retired Deactivated."),
        ("queued", "Waiting for a slot Number 1 in the queue"),
        ("parked", "Its teardown is parked The cluster refused the deletion (403). What to do"),
    ],
)
def test_what_a_submitter_must_know_comes_first(http, world, role, told):
    assert told in words(http.get(f"submissions/{world.ids[role]}")).partition("Timeline")[0]


@pytest.mark.parametrize(
    ("role", "states"),
    [
        ("queued", ["done", "done", "running", *["waiting"] * 5]),
        ("failed", ["done", "done", "done", "failed", "done"]),
        ("parked", [*["done"] * 5, "failed"]),
    ],
)
def test_the_timeline_shows_where_it_stands(http, world, role, states):
    page = http.get(f"submissions/{world.ids[role]}").text
    assert re.findall(r'<li class="(\w+)">', page) == states


def test_a_profile_runs_while_it_has_its_turn_and_has_failed_once_it_has_not(tmp_path, tiny_model):
    world = World(tmp_path, tiny_model)
    run = world.run(world.deploy(), Stage.PROFILE, "profile-run")
    measuring.take_turn(run)
    run.note_setback(Failure.of(Blocked("The replica has no memory.", "Give it more.")))
    with serving_console(world.platform) as (url, _), httpx.Client(trust_env=False) as http:
        running = http.get(address := f"{url}submissions/{run.submission_id}", timeout=300)
        measuring.end_turn(run)
        failed = http.get(address, timeout=300)
    assert '<li class="running">' in running.text and "profile failed" not in running.text
    assert '<li class="failed">' in failed.text
    assert "Its profile failed A try failed: The replica has no memory." in words(failed)


def test_the_console_can_be_served_on_its_own():
    with TestClient(create_console(None, None, None)) as client:  # which sends it a lifespan scope
        assert client.post("api/preview", headers={"Origin": "null"}).status_code == 403


def test_the_fleet_shows_holders_queue_parked_teardowns_and_alerts(http, world):
    fleet, parked = words(http.get("fleet")), world.ids["parked"]
    assert "4 of 4 slots in use" in fleet
    assert "Keeper ada · 1 slot serving" in fleet and "Stuck ada · 1 slot parked" in fleet
    assert "1 Last ada · 1 slot Waits for 1 slot to come free" in fleet
    assert "What to do: Apply deploy/rbac.yaml . Retry the teardown" in fleet
    assert f"1 open alert The teardown of {parked} is parked and may hold a GPU." in fleet
    assert http.get("api/retirement").json()["reason"] in words(http.get("fleet/retirement"))


def test_what_users_wrote_is_never_markup(http, world):
    rival, failed = world.ids["rival"], world.ids["failed"]
    for address in (
        *("", "fleet", "arena?chat=", f"submissions/{rival}", f"submissions/{failed}"),
        *(f"submit?resubmit={rival}", f"submissions/{MARKUP}", f"?status=failed&search={MARKUP}"),
    ):
        response = http.get(address)
        assert escape(MARKUP) in response.text and MARKUP not in response.text, address
        assert "script-src 'self';" in response.headers["content-security-policy"]


def test_a_viewer_is_offered_no_action(http, world):
    for address in ("fleet", "submit", "arena", f"submissions/{world.ids['rival']}"):
        action = re.compile('data-post=|<form id="')
        assert action.search(http.get(address).text), address
        assert not action.search(http.get(address, headers=VIEWER).text), address


def test_a_refusal_is_a_page_for_people_and_json_for_programs(http):
    page, answer = http.get("submissions/tiny_v99"), http.get("api/submissions/tiny_v99")
    assert page.status_code == answer.status_code == 404
    assert answer.json()["problems"][0]["cause"] in words(page)
    assert "sort 'luck' is not allowed." in words(http.get("?sort=luck"))
    assert "registered no submission" in words(http.get("runs/unknown"))
    assert http.get("static/0/%2e%2e/app.py").status_code == 404


def test_an_empty_console_says_what_to_do():
    with serving_console(Platform(Settings())) as (url, _):
        for address, hint in {
            "": "No model has been deployed yet",
            "?search=x": "Nothing matches",
            "arena": "No model takes traffic",
            "fleet": "Every slot is free.",
        }.items():
            assert hint in words(httpx.get(url + address, timeout=300, trust_env=False))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Authorization": "Bearer added-by-a-proxy"}, 403),
        ({"Origin": "http://127.0.0.1:1", "Host": "127.0.0.1:2"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://in-front-of-a-proxy.test"}, 200),
        ({"Origin": "http://airflow.test", "Host": "airflow.test"}, 200),
        ({}, 200),
    ],
)
def test_only_our_own_pages_and_programs_may_post(http, headers, status):
    assert http.post("api/preview", json={}, headers=headers).status_code == status
    assert http.get("fleet", headers=headers).status_code == 200


def test_pages_answer_while_more_chats_wait_than_the_server_has_threads(
    http, world, predictor, monkeypatch
):
    chats, release, before = 50, Event(), len(predictor.requests)
    monkeypatch.setattr(predictor, "script", lambda _: release.wait() and "At last.")
    path, body = f"api/submissions/{world.ids['champion']}/chat", {"messages": []}
    with ThreadPoolExecutor(chats) as pool:
        waiting = [pool.submit(http.post, path, json=body) for _ in range(chats)]
        try:
            eventually(lambda: len(predictor.requests) == before + chats)
            assert "Keeper" in words(http.get(""))
        finally:
            release.set()
    assert {chat.result().status_code for chat in waiting} == {200}


def test_the_fleet_says_who_would_be_retired_and_why(predictor):
    platform = Platform(Settings(slots=2))
    strong, weak = (deploy(platform.registry, name, predictor.url) for name in ("strong", "weak"))
    vote(platform.registry, strong, weak, wins=180, losses=60)
    enqueue(platform.registry, "challenger")
    with serving_console(platform) as (url, _):
        told = words(httpx.get(f"{url}fleet/retirement", timeout=300, trust_env=False))
    assert told.startswith(f"Retire {weak} beaten") and f"it trails {strong} by" in told
