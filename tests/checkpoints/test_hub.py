"""The Hub's redirects, pages and refusals, with the headers that its own client goes by."""

import logging

import pytest
from huggingface_hub import constants

from audition.checkpoints import hub as hub_module
from audition.checkpoints.hub import HubOrigin
from audition.checkpoints.sources import Sources
from audition.errors import Blocked, NotFound, Rejected, Unavailable
from tests.support.hub import SIGNATURE, serving

REPO, WEIGHTS = "team/model", "model.safetensors"
CODE, MESSAGE = "X-Error-Code", "X-Error-Message"
REFUSALS = {
    "missing": (404, {CODE: "RepoNotFound"}, NotFound, "was not found"),
    "gated": (403, {CODE: "GatedRepo"}, Rejected, "is gated"),
    "disabled": (403, {MESSAGE: "Access to this resource is disabled."}, Rejected, "has disabled"),
    "wrong token": (
        401,
        {MESSAGE: "Invalid credentials in Authorization header"},
        Blocked,
        "valid",
    ),
    "expired token": (401, {MESSAGE: 'User Access Token "ci" is expired'}, Blocked, "valid"),
    "narrow token": (403, {MESSAGE: "Please enable access"}, Blocked, "Please enable access"),
    "allowance": (402, {CODE: "EgressLimitReached"}, Blocked, "allowance"),
    "unheard of": (418, {}, Unavailable, "answered 418"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refusal_means_the_same_at_each_step(hub, folder, case):
    hub.publish(REPO, folder)
    origin = HubOrigin(REPO, None, None)
    hub.outage, hub.outage_headers, kind, words = REFUSALS[case]
    for step in (
        lambda: HubOrigin(REPO, None, None),
        lambda: origin.read_start(WEIGHTS, 8),
        lambda: origin.fetch(WEIGHTS),
    ):
        with pytest.raises(kind, match=words) as refusal:
            step()
        assert refusal.type is kind


def test_a_rate_limit_says_when_it_ends(hub):
    hub.outage, hub.outage_headers = 429, {"RateLimit": '"api";r=0;t=55'}
    with pytest.raises(Unavailable, match=r"429.*in 55 s"):
        Sources().inspect(REPO)


def test_an_answer_that_is_not_the_hubs_is_not_the_submitters_fault(hub):
    hub.outage = 200
    with pytest.raises(Unavailable, match="could not be fetched"):
        Sources().inspect(REPO)


def test_offline_mode_is_named(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(Blocked, match="HF_HUB_OFFLINE"):
        Sources().inspect(REPO)


@pytest.mark.parametrize("listed", [0, 1])
def test_a_list_of_files_that_may_be_cut_short_is_read_page_by_page(
    hub, folder, monkeypatch, listed
):
    monkeypatch.setattr(hub_module, "RELIABLE_LISTING_FILES", 1)
    hub.publish(REPO, folder)
    hub.listed_files = listed
    assert HubOrigin(REPO, None, None).names == {path.name for path in folder.iterdir()}


def test_a_renamed_repo_is_followed_with_the_token(hub, folder):
    hub.publish("team/renamed", folder)
    hub.renamed[REPO], hub.gated["team/renamed"] = "team/renamed", "hf_secret"
    sources = Sources(hub_token="hf_secret")
    fetched = sources.download(sources.inspect(REPO).source)
    assert (fetched / WEIGHTS).read_bytes() == (folder / WEIGHTS).read_bytes()


def test_storage_sees_no_token_and_the_log_no_signature(hub, folder, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("huggingface_hub"), "propagate", True)
    sources = Sources(hub_token="hf_secret")
    with serving() as hub.storage:
        for server in (hub, hub.storage):
            server.publish(REPO, folder)
        pinned = sources.inspect(REPO).source
        assert not hub.storage.downloads

        def fail_once(name):
            hub.storage.before_download = lambda name: None
            raise ConnectionResetError

        hub.storage.before_download = fail_once
        assert (sources.download(pinned) / WEIGHTS).read_bytes() == (folder / WEIGHTS).read_bytes()
    assert set(hub.storage.tokens) == {None}
    assert hub.storage.url in caplog.text
    assert SIGNATURE not in caplog.text
