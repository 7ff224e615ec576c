from itertools import combinations

import numpy as np
import pytest

from audition.arena.bradley_terry import Fit
from audition.arena.evidence import Contender, Evidence
from audition.arena.pairing import pair_shares
from audition.arena.policy import Resident, Scene, plan_retirement
from audition.arena.results import Results
from audition.settings.arena import ArenaSettings

OLD = 100


def evidence_of(*groups, variance=100, battles=None):
    """Each group maps models to ratings. With a variance of 100, a lead of 14.7 Elo beats."""
    return Evidence(
        contenders={
            model: Contender(
                elo=elo,
                battles=(battles or {}).get(model, 1000),
                gap_variances={other: variance * (other != model) for other in group},
            )
            for group in groups
            for model, elo in group.items()
        }
    )


def plan(evidence, *special, keep=1, age_hours=0, challenger="next", **scene):
    residents = {model: Resident(model, age_hours) for model in evidence.contenders}
    residents |= {resident.id: resident for resident in special}
    return plan_retirement(
        Scene(list(residents.values()), evidence, keep, challenger, **scene), ArenaSettings()
    )


def retired(*arguments, **options):
    retirement = plan(*arguments, **options).retirement
    return retirement and (retirement.submission_id, retirement.verdict)


@pytest.mark.parametrize(
    ("lead", "variance", "beaten"), [(14.6, 100, False), (14.8, 100, True), (70, 500, False)]
)
def test_the_bar_is_0_147_times_the_variance(lead, variance, beaten):
    assert bool(retired(evidence_of({"x": lead, "y": 0}, variance=variance))) == beaten


@pytest.mark.parametrize(("wins", "losses"), [(200, 0), (128, 72), (123, 77), (5020, 4980)])
def test_for_two_models_it_is_walds_exact_test(wins, losses):
    counts = np.array([[wins, losses, 0], [losses, wins, 0]]) / 2
    fit = Fit(Results(["x", "y"], np.array([0, 1]), np.array([1, 0]), counts))
    likelihood_ratio = 10 ** (10 / 400 * (wins - losses))
    assert bool(retired(Evidence.of(fit, np.arange(2)))) == (likelihood_ratio > 0.95 / 0.05)


def test_the_lowest_goes_once_enough_others_beat_it():
    evidence = evidence_of({"w": 100, "x": 50, "y": 5, "z": 0})
    assert retired(evidence, keep=2) == ("z", "beaten")
    assert retired(evidence, keep=3) is None


@pytest.mark.parametrize("newcomer", ["x", "y"])
def test_a_provisional_model_neither_beats_nor_is_beaten(newcomer):
    assert retired(evidence_of({"x": 300, "y": 0}, battles={newcomer: 199})) is None


def test_nobody_goes_unless_a_challenger_waits():
    decision = plan(evidence_of({"x": 300, "y": 0}), challenger=None, age_hours=OLD)
    assert (decision.retirement, decision.reason) == (None, "No challenger is waiting for a slot.")


def test_the_champion_stays_however_it_does():
    evidence = evidence_of({"x": 300, "y": 0})
    assert retired(evidence, Resident("y", champion=True)) is None
    old_champion = Resident("y", OLD, champion=True)
    assert retired(evidence, old_champion, age_hours=OLD) == ("x", "inconclusive")


def test_models_that_never_met_do_not_beat_each_other():
    assert retired(evidence_of({"x": 300, "y": 290}, {"p": 0, "q": 1})) is None


@pytest.mark.parametrize("age_hours", [0, OLD])
@pytest.mark.parametrize("failing", ["x", "y"])
def test_a_failing_model_neither_beats_nor_is_beaten(failing, age_hours):
    down = Resident(failing, age_hours, outage_hours=0)
    decision = plan(evidence_of({"x": 300, "y": 0}), down, age_hours=age_hours)
    assert decision.retirement is None
    assert f"{failing} cannot answer" in decision.reason


@pytest.mark.parametrize(("failing", "loser"), [("x", "z"), ("y", "z"), ("z", "y")])
def test_those_that_answer_are_still_judged_among_themselves(failing, loser):
    evidence, down = evidence_of({"x": 300, "y": 200, "z": 0}), Resident(failing, outage_hours=1)
    assert retired(evidence, down) == (loser, "beaten")
    assert retired(evidence, down, keep=2) is None


def test_a_model_that_stays_down_goes_first_but_not_for_quality():
    evidence = evidence_of({"x": 300, "y": 200, "z": 0})
    assert retired(evidence, Resident("x", outage_hours=6)) == ("x", "outage")
    assert retired(evidence, Resident("x", champion=True, outage_hours=6), keep=2) is None


def test_nobody_goes_in_an_outage_of_them_all():
    everyone = (Resident(model, OLD, outage_hours=OLD) for model in "xy")
    assert retired(evidence_of({"x": 300, "y": 0}), *everyone) is None


def test_a_withheld_model_is_no_survivor():
    evidence = evidence_of({"x": 300, "y": 0})
    assert retired(evidence, Resident("x", takes_traffic=False)) is None


def test_among_equals_the_oldest_goes_at_the_maximum_age():
    equals = evidence_of({"x": 0, "y": 0, "z": 0})
    assert retired(equals, age_hours=71) is None
    assert retired(equals, Resident("y", OLD + 1), age_hours=OLD) == ("y", "inconclusive")


def test_with_no_votes_at_all_the_oldest_goes():
    assert retired(Evidence(), Resident("x", OLD), Resident("y", OLD + 1)) == ("y", "inconclusive")


def test_a_newcomers_unproven_lead_does_not_unseat_an_old_model():
    assert retired(evidence_of({"new": 10, "old": 0}), Resident("old", OLD)) is None


def test_the_floor_holds_at_any_age():
    decision = plan(evidence_of({"x": 300, "y": 0}), keep=2, age_hours=OLD)
    assert decision.retirement is None
    assert "fewer than 2 models serving" in decision.reason


def test_nobody_goes_for_a_challenger_that_would_not_fit_anyway():
    evidence = evidence_of({"x": 300, "y": 200, "z": 0})
    assert retired(evidence, keep=2, challenger_leaves=1) is None
    assert retired(evidence, keep=2, challenger_leaves=2) == ("z", "beaten")


def test_the_evidence_gives_the_figures_and_calls_a_near_tie_one():
    clear = plan(evidence_of({"x": 40, "y": 0})).retirement.evidence
    assert "After 1,000 battles it trails x by 40 Elo (give or take 20)" in clear
    assert "within" not in clear
    close = plan(evidence_of({"x": 5, "y": 0}, variance=25)).retirement.evidence
    assert "within 10 Elo of x" in close


@pytest.mark.parametrize("keep", [1, 2, 3, 4])
def test_every_pair_gets_battles_and_the_shares_add_up(keep):
    ratings = {"w": 5000, "x": 3, "y": 0, "z": -5000}
    shares = pair_shares(list(ratings), evidence_of(ratings), keep)
    assert list(shares) == list(combinations(ratings, 2))
    assert sum(shares.values()) == pytest.approx(1)
    assert min(shares.values()) >= 0.2 / 6


def test_most_battles_go_to_the_models_at_the_cut():
    ratings = {"w": 200, "x": 3, "y": 0, "z": -200}
    assert pair_shares(list(ratings), evidence_of(ratings), keep=2)["x", "y"] > 0.8


def test_most_battles_bridge_groups_that_never_met():
    shares = pair_shares(["x", "y", "new"], evidence_of({"x": 3, "y": 0}), keep=1)
    assert shares["x", "y"] == pytest.approx(0.2 / 3)
