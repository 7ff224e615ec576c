from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from sqlalchemy import select

from audition.arena import ratings, retirement
from audition.arena.voting import Ballot, cast_all
from audition.backends.local import free_port
from audition.errors import Blocked
from audition.registry import alerts, slots, submissions
from audition.registry.columns import now
from audition.registry.tables import Alert, Lease
from audition.settings.arena import ArenaSettings
from audition.submission.battles import Panel, Winner
from audition.submission.failure import Failure
from audition.submission.status import Status
from tests.support import arena
from tests.support.arena import DEFAULTS, change, deploy, enqueue, open_battles, vote, with_status

KEEP_TWO = ArenaSettings(keep=2)


def retire(registry, capacity, settings=DEFAULTS):
    ratings.refit(registry, settings)
    plan = retirement.retire(registry, settings, capacity)
    return plan.retirement and plan.retirement.submission_id


def open_alerts(registry):
    with registry.reading() as session:
        return [alert.key for alert in alerts.open_alerts(session)]


@pytest.fixture
def ladder(registry, url):
    """Three models on three slots, each far better than the next."""
    best, middle, worst = (deploy(registry, name, url) for name in ("best", "middle", "worst"))
    for winner, loser in ((best, middle), (middle, worst), (best, worst)):
        vote(registry, winner, loser, wins=95, losses=5)
    ratings.refit(registry, DEFAULTS)
    return best, middle, worst


@pytest.fixture
def twins(registry, url):
    """Two equal models on two slots, and a challenger."""
    pair = deploy(registry, "x", url), deploy(registry, "y", url)
    vote(registry, *pair, wins=150, losses=150)
    enqueue(registry, "challenger")
    return pair


def test_one_challenger_retires_one_model_with_its_evidence(registry, ladder):
    assert retire(registry, 3) is None
    enqueue(registry, "challenger")
    planned = retirement.plan(registry, DEFAULTS, 3)
    assert with_status(registry, Status.INACTIVE) == []
    assert retire(registry, 3) == planned.retirement.submission_id == ladder[2]
    assert retire(registry, 3) is None
    with registry.reading() as session:
        event = submissions.events(session, ladder[2])[-1]
    assert (event.actor, event.message) == ("auto_deactivate", planned.retirement.evidence)
    assert "After 200 battles it trails best_v1 by" in event.message


def test_nobody_goes_for_a_slot_that_is_free_or_on_its_way_back(registry, ladder):
    enqueue(registry, "challenger")
    with registry.writing() as session:
        session.add(Lease(submission_id=ladder[0], replica="profiler", granted_at=now()))
    assert retire(registry, 4) is None


def test_nobody_goes_for_a_challenger_that_preflight_may_yet_refuse(registry, ladder):
    enqueue(registry, "challenger", passed_preflight=False)
    assert retire(registry, 3) is None


def test_the_floor_holds_when_runs_race(registry, ladder):
    for _ in range(4):
        enqueue(registry, "challenger")
    together = Barrier(4)

    def run(_):
        together.wait()
        return retire(registry, 3, KEEP_TWO)

    with ThreadPoolExecutor(4) as pool:
        assert list(filter(None, pool.map(run, range(4)))) == [ladder[2]]
    assert with_status(registry, Status.DEPLOYED) == list(ladder[:2])


def test_by_default_half_the_models_that_fit_are_kept(registry, url):
    big = [deploy(registry, "big", url, slots=2, age_hours=100) for _ in range(4)]
    for _ in range(4):
        enqueue(registry, "challenger", slots=2)
    assert [retire(registry, 8) for _ in range(3)] == [*big[:2], None]


def silence(registry, model):
    change(registry, model, service_url=f"http://127.0.0.1:{free_port()}")


def let_pass(registry, **time):
    with registry.writing() as session:
        session.scalars(select(Alert)).one().raised_at -= timedelta(**time)


def test_a_silent_model_is_no_survivor_and_raises_one_alert(registry, ladder, url):
    enqueue(registry, "challenger")
    silence(registry, ladder[0])
    assert retire(registry, 3, KEEP_TWO) is None
    assert open_alerts(registry) == []  # a restart may yet mend it
    let_pass(registry, minutes=20)
    assert retire(registry, 3, KEEP_TWO) is None
    assert open_alerts(registry) == [f"outage/{ladder[0]}"]
    change(registry, ladder[0], service_url=url)
    assert retire(registry, 3, KEEP_TWO) == ladder[2]
    assert open_alerts(registry) == []


def test_a_silent_model_does_not_keep_a_beaten_one_in_its_slot(registry, ladder):
    enqueue(registry, "challenger")
    silence(registry, ladder[0])
    assert retire(registry, 3) == ladder[2]


def test_a_model_that_is_still_down_six_hours_after_its_alert_makes_room(registry, twins):
    silence(registry, twins[0])
    assert retire(registry, 2) is None
    let_pass(registry, hours=6)
    assert retire(registry, 2) is None
    let_pass(registry, minutes=20)
    assert [retire(registry, 2), retire(registry, 2)] == [twins[0], None]
    assert open_alerts(registry) == []


@pytest.mark.parametrize(("failures", "minutes_ago", "goes"), [(40, 0, 0), (2, 0, 1), (40, 11, 1)])
def test_many_recent_void_battles_are_an_outage(registry, ladder, failures, minutes_ago, goes):
    enqueue(registry, "challenger")
    created_at = now() - timedelta(minutes=minutes_ago)
    open_battles(registry, *ladder[1:], failures, failed_a=True, created_at=created_at)
    assert bool(retire(registry, 3)) == goes


def test_behind_a_teardown_the_plan_says_what_the_challenger_waits_for(registry, ladder):
    challenger = enqueue(registry, "challenger")
    loser = retire(registry, 3)
    under_way = retirement.plan(registry, DEFAULTS, 3).reason
    assert under_way == f"{challenger} waits for a slot that is already on its way back."
    change(registry, loser, teardown_blocked=Failure.of(Blocked("403.", "Grant it.")))
    parked = retirement.retire(registry, DEFAULTS, 3)
    assert parked.retirement is None
    assert f"{challenger} waits for the parked teardown of {loser}." in parked.reason


def test_ten_thousand_votes_from_one_voter_retire_nobody(registry, twins):
    vote(registry, *twins, wins=10_000, voter="mallory")
    assert arena.stored_votes(registry, counted=False) == 10_000 - 25
    assert retire(registry, 2) is None


def test_ten_thousand_replays_retire_nobody(registry, twins):
    [battle] = open_battles(registry, *twins)
    cast_all(registry, DEFAULTS, [Ballot(battle, Winner.A, f"{n % 5000}") for n in range(10_000)])
    assert arena.stored_votes(registry) == 301
    assert retire(registry, 2) is None


@pytest.mark.parametrize("voters", [["ann", "bob", "cy"], [None] * 3])
def test_votes_weigh_less_when_few_people_cast_them(registry, twins, voters):
    for voter in voters:
        vote(registry, *twins, wins=25, voter=voter)
    assert retire(registry, 2) == (None if voters[0] else twins[1])


def test_a_judges_votes_retire_nobody(registry, twins):
    vote(registry, *twins, wins=500, voter="judge", panel=Panel.JUDGES)
    assert retire(registry, 2) is None


@pytest.mark.parametrize("length", [6, pytest.param(50, marks=pytest.mark.faults)])
def test_tied_votes_never_block_the_queue(registry, url, length):
    first, *queue = (enqueue(registry, "equal") for _ in range(length))
    serving, gone = arena.start(registry, first, url, age_hours=100), []
    for newcomer in queue[:-1]:
        arena.start(registry, newcomer, url)
        vote(registry, serving, newcomer, ties=4)
        assert "waits for more votes" in retirement.plan(registry, DEFAULTS, 2).reason
        change(registry, newcomer, deployed_at=now() - timedelta(hours=72))
        gone.append(retire(registry, 2))
        with registry.writing() as session:
            session.delete(slots.service_lease(session, gone[-1]))
        serving = newcomer
    assert gone == [first, *queue[:-2]]


def test_with_one_slot_the_queue_says_what_it_waits_for(registry, url):
    deploy(registry, "only", url, age_hours=1000)
    enqueue(registry, "challenger")
    assert "Deactivate a model, or add slots" in retirement.retire(registry, DEFAULTS, 1).reason
