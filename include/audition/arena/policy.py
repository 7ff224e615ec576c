"""Who makes room for a waiting challenger: a pure function of what was observed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import log, sinh, sqrt

from audition.arena.evidence import Evidence
from audition.arena.scale import ELO_PER_LOGIT, Z_95
from audition.settings.arena import ArenaSettings
from audition.submission.standings import Retirement, RetirementPlan


@dataclass(frozen=True)
class Resident:
    """A deployed model."""

    id: str
    age_hours: float = 0
    champion: bool = False
    takes_traffic: bool = True
    outage_hours: float | None = None
    """How long it has been failing, if it is, with a challenger waiting."""
    slots: int = 1


@dataclass(frozen=True)
class Scene:
    residents: Sequence[Resident]
    evidence: Evidence
    keep: int
    challenger: str | None
    """The first in the queue for whom no slot is free, or coming free."""
    challenger_leaves: int | None = None
    """How many slots there are besides those that it needs."""
    heir: str | None = None
    """The first in the queue who waits only for slots that are coming free."""
    parked: Sequence[str] = ()
    """Those whose slots are held by a parked teardown."""

    @property
    def serving(self) -> list[Resident]:
        return [resident for resident in self.residents if resident.takes_traffic]

    @property
    def failing(self) -> list[str]:
        return [resident.id for resident in self.serving if resident.outage_hours is not None]

    @cached_property
    def sound(self) -> list[Resident]:
        """Those whom votes can judge. A failing model neither wins nor loses by them."""
        return [resident for resident in self.residents if resident.outage_hours is None]

    @cached_property
    def answering(self) -> list[str]:
        return [resident.id for resident in self.sound if resident.takes_traffic]


def plan_retirement(scene: Scene, settings: ArenaSettings) -> RetirementPlan:
    """At most one model goes, and only one that leaves `keep` answering models ahead of it."""
    if reason := _reason_to_wait(scene):
        return RetirementPlan(reason=reason)
    for verdict in (_out_for_too_long, _beaten, _overstayed):
        if retirement := verdict(scene, settings):
            reason = f"{retirement.submission_id} makes room for {scene.challenger}."
            return RetirementPlan(retirement=retirement, reason=reason)
    if scene.failing:
        return RetirementPlan(
            reason=f"{scene.challenger} waits for an outage to end: {', '.join(scene.failing)} "
            "cannot answer reliably, so votes cannot judge it. Mend it, or deactivate it. Unless "
            f"it is the champion, it goes after {settings.max_outage_hours:g} hours of this, "
            f"given {_count(scene.keep, 'model')} answering."
        )
    return RetirementPlan(
        reason=f"{scene.challenger} waits for more votes: no model but a champion is yet beaten "
        f"by {_count(scene.keep, 'other')}. Where votes cannot decide, the lowest goes once it "
        f"and those ahead of it have served {settings.max_age_hours:g} hours."
    )


def beats(evidence: Evidence, winner: str, loser: str, settings: ArenaSettings) -> bool:
    """Wald's sequential test of a lead of +margin against -margin.

    The usual normal approximation has the lead itself where this has its sinh. They agree on a
    close race, but in a rout the variance outgrows the lead, and a model that never won would
    last thousands of battles. With the sinh, the test is exact for two models.
    """
    fewest = min(evidence.battles(winner), evidence.battles(loser))
    if fewest < settings.min_battles or not evidence.connects(winner, loser):
        return False
    bar = log((1 - settings.error_rate) / settings.error_rate) / (2 * settings.margin_elo)
    lead = ELO_PER_LOGIT * sinh(evidence.lead(winner, loser) / ELO_PER_LOGIT)
    return winner != loser and lead > bar * evidence.variance(winner, loser)


def _reason_to_wait(scene: Scene) -> str | None:
    if scene.challenger is None:
        return _why_no_room_is_needed(scene)
    survivors = sorted(scene.serving, key=lambda resident: (not resident.champion, resident.slots))
    too_big = scene.challenger_leaves is not None and scene.challenger_leaves < sum(
        resident.slots for resident in survivors[: scene.keep]
    )
    if too_big or len(scene.residents) <= scene.keep:
        return (
            f"{scene.challenger} waits: making room would leave fewer than "
            f"{_count(scene.keep, 'model')} serving (AUDITION_ARENA_KEEP). "
            "Deactivate a model, or add slots."
        )
    return None


def _why_no_room_is_needed(scene: Scene) -> str:
    if scene.heir is None:
        return "No challenger is waiting for a slot."
    if not scene.parked:
        return f"{scene.heir} waits for a slot that is already on its way back."
    return (
        f"{scene.heir} waits for the parked teardown of {', '.join(scene.parked)}. Another model's "
        f"might park as well, so none is retired. `audition show {scene.parked[0]}` has the cause."
    )


def _out_for_too_long(scene: Scene, settings: ArenaSettings) -> Retirement | None:
    """Where too few answer, the fault is more likely the platform's than each model's."""
    if len(scene.answering) < scene.keep:
        return None
    for resident in scene.serving:
        if (resident.outage_hours or 0) >= settings.max_outage_hours and not resident.champion:
            sentence = (
                "Retired to make room for a waiting model, having failed to answer reliably for "
                f"{settings.max_outage_hours:g} hours. This says nothing of its replies' quality."
            )
            return Retirement(submission_id=resident.id, verdict="outage", evidence=sentence)
    return None


def _winners_over(loser: Resident, scene: Scene, settings: ArenaSettings) -> list[str]:
    return [rival for rival in scene.answering if beats(scene.evidence, rival, loser.id, settings)]


def _beaten(scene: Scene, settings: ArenaSettings) -> Retirement | None:
    evidence = scene.evidence
    rated = [one for one in scene.sound if evidence.battles(one.id) and not one.champion]
    for resident in sorted(rated, key=lambda one: evidence.elo(one.id)):
        if len(winners := _winners_over(resident, scene, settings)) >= scene.keep:
            ahead = sorted(winners, key=evidence.elo, reverse=True)[: scene.keep]
            sentence = _explain_defeat(resident.id, ahead, evidence, settings.margin_elo)
            return Retirement(submission_id=resident.id, verdict="beaten", evidence=sentence)
    return None


def _overstayed(scene: Scene, settings: ArenaSettings) -> Retirement | None:
    """A lead that proves nothing decides only between two models that both had their full time.

    Otherwise a newcomer's lucky start would unseat a long-standing leader.
    """
    old = [one for one in scene.sound if one.age_hours >= settings.max_age_hours]
    ranked = _weakest_first(old, scene.evidence)
    for place, resident in enumerate(ranked, 1):
        ahead = {one.id for one in ranked[place:] if one.takes_traffic}
        ahead.update(_winners_over(resident, scene, settings))
        if len(ahead) >= scene.keep and not resident.champion:
            battles = _count(scene.evidence.battles(resident.id), "battle")
            sentence = (
                f"Inconclusive: retired to make room for a waiting model, having reached the limit "
                f"of {settings.max_age_hours:g} hours. Its {battles} did not show it to be beaten "
                f"by {_count(scene.keep, 'model')}, so it may be as good as those that stay."
            )
            return Retirement(submission_id=resident.id, verdict="inconclusive", evidence=sentence)
    return None


def _weakest_first(residents: Sequence[Resident], evidence: Evidence) -> list[Resident]:
    """By rating where ratings compare. Among equals, the oldest has had its turn."""
    rated = [resident.id for resident in residents if evidence.battles(resident.id)]
    comparable = all(evidence.connects(*pair) for pair in combinations(rated, 2))

    def claim(one: Resident) -> tuple[float, ...]:
        elo = round(evidence.elo(one.id), 2) if comparable and one.id in rated else 0
        return one.champion, one.takes_traffic, one.id in rated, elo, -one.age_hours

    return sorted(residents, key=claim)


def _explain_defeat(loser: str, ahead: list[str], evidence: Evidence, margin_elo: float) -> str:
    leads = ", ".join(
        f"{winner} by {evidence.lead(winner, loser):.0f} Elo "
        f"(give or take {Z_95 * sqrt(evidence.variance(winner, loser)):.0f})"
        for winner in ahead
    )
    close = evidence.lead(ahead[-1], loser) < margin_elo
    return (
        f"Retired to make room for a waiting model. After "
        f"{_count(evidence.battles(loser), 'battle')} it trails {leads}. "
        + (f"It is within {margin_elo:g} Elo of {ahead[-1]}: a near tie. " if close else "")
        + f"More votes are unlikely to put it {margin_elo:g} Elo ahead."
    )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
