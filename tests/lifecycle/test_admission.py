import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from audition.errors import Blocked, Rejected
from audition.lifecycle import admission
from audition.lifecycle.run import Superseded
from audition.submission.status import Stage
from tests.support.lifecycle import World


def test_concurrent_submissions_of_one_repo_get_distinct_versions(world):
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda _: world.register(model_repo="org/Chat"), range(16)))
    assert sorted(ids) == sorted(f"org-chat_v{version}" for version in range(1, 17))


def test_a_repeated_register_task_adds_nothing(world):
    first, again = (
        admission.register(world.platform, "r", "ada", {"model_repo": "a/b"}) for _ in "12"
    )
    assert first == again
    assert len(world.events(first)) == 1


def test_a_refused_conf_becomes_a_failed_record_with_every_problem(world):
    conf = {"model_repo": "a/b", "hf_token": "hf_secret", "generation_params": {"top_p": 2}}
    with pytest.raises(Rejected):
        admission.register(world.platform, "r", "ada", conf)
    row = world.row(admission.fail_run(world.platform, "r"))
    assert (row.status, row.stage) == ("failed", "register")
    assert {problem.field for problem in row.failure.problems} == {
        "hf_token",
        "generation_params.top_p",
    }
    assert "hf_secret" not in repr(vars(row))


def test_clearing_a_failed_run_submits_a_new_version(world):
    conf = {"model_repo": "a/b"}
    admission.register(world.platform, "r", "ada", conf)
    admission.fail_run(world.platform, "r")
    assert admission.register(world.platform, "r", "ada", conf) == "a-b_v2"


def test_a_folder_outside_the_roots_is_refused(world, tmp_path):
    with pytest.raises(Rejected, match="AUDITION_ALLOWED_ROOTS"):
        world.admit(model_repo=str(tmp_path))


def test_a_model_that_can_never_fit_is_refused(tmp_path, tiny_model, monkeypatch):
    monkeypatch.setenv("AUDITION_SLOT_MEMORY_GIB", "0.1")
    with pytest.raises(Rejected, match="AUDITION_SLOTS"):
        World(tmp_path, tiny_model).admit()


@pytest.mark.parametrize("slots", [1, 2])
def test_fifty_submissions_take_their_slots_in_order_of_arrival(
    tmp_path, tiny_model, database_url, slots
):
    world = World(tmp_path, tiny_model, database_url, slots=slots)
    waiting = [world.enqueue() for _ in range(50)]
    while waiting:
        # The latest arrivals ask first, and must still be served last.
        answers = {each: world.take_slots(each) for each in reversed(waiting[:5])}
        served, waiting = waiting[:slots], waiting[slots:]
        assert {each for each in answers if answers[each] is None} == set(served)
        assert all("in the queue" in answers[each] for each in answers.keys() - served)
        for each in served:
            world.tear_down(each)
    assert world.slots().free == slots
    world.registry.engine.dispose()


def test_those_far_back_in_the_queue_wait_without_the_lock(world):
    *_, last = [world.enqueue() for _ in range(3)]
    assert "Number 3" in world.take_slots(last)
    run = world.run(last, Stage.SLOT)
    with world.registry.writing():
        assert admission.take_slots(run)
    world.deactivate(last)
    with pytest.raises(Superseded):
        admission.take_slots(run)


def test_a_full_queue_refuses_a_newcomer_and_blames_nobody(tmp_path, tiny_model):
    world, conf = World(tmp_path, tiny_model, max_pending=1), {"model_repo": "a/b"}
    first = admission.register(world.platform, "first", "ada", conf)
    with pytest.raises(Blocked, match="MAX_PENDING"):
        admission.register(world.platform, "second", "ada", conf)
    assert world.row(admission.fail_run(world.platform, "second")).failure.fault == "operator"
    assert admission.register(world.platform, "first", "ada", conf) == first
    world.deactivate(first)
    assert admission.register(world.platform, "second", "ada", conf) == "a-b_v3"


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"x" * 2**20: 0}, "larger than the limit"),
        (dict.fromkeys(map(str, range(50_000)), 0), "50,001 keys"),
        (dict.fromkeys(map(str, range(99)), 0), "no such key"),
        ({"formatter": {"bot_template": json.loads("[" * 200 + "]" * 200)}}, "valid string"),
    ],
    ids=["long", "wide", "mistaken", "deep"],
)
def test_a_conf_past_the_limits_leaves_a_short_record(tmp_path, tiny_model, extra, words):
    world = World(tmp_path, tiny_model)
    with pytest.raises(Rejected, match=words):
        admission.register(world.platform, "r", "ada", {"model_repo": "a/b"} | extra)
    assert len(str(world.row(admission.fail_run(world.platform, "r")).failure)) < 5000


def test_a_wait_names_who_holds_the_slots(world):
    holders = [world.deploy(), world.deploy()]
    waits_for = world.take_slots(world.admit())
    assert all(holder in waits_for for holder in holders)


def test_a_cancelled_submission_leaves_the_queue_at_once(world):
    world.deploy()
    first, second = world.enqueue(), world.enqueue()
    assert world.take_slots(second)
    world.deactivate(first)
    assert world.take_slots(second) is None


def test_a_retried_preflight_tells_its_story_once(world):
    submission_id = world.register()
    admission.preflight(world.run(submission_id, Stage.PREFLIGHT))
    told = len(world.events(submission_id))
    admission.preflight(world.run(submission_id, Stage.PREFLIGHT))
    assert len(world.events(submission_id)) == told


def test_nobody_passes_a_submission_whose_size_is_not_yet_known(world):
    first, second = world.register(), world.enqueue()
    assert first in world.take_slots(second)
    admission.preflight(world.run(first, Stage.PREFLIGHT))
    assert world.take_slots(second) is None


def test_a_run_id_that_is_used_again_submits_the_new_model(world):
    admission.register(world.platform, "try-1", "ada", {"model_repo": "a/b"})
    assert admission.register(world.platform, "try-1", "ada", {"model_repo": "c/d"}) == "c-d_v1"
