"""Retiring a model: observe, let the policy decide, and decide again under the lock to act."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from audition.arena import outages, ratings
from audition.arena.policy import Resident, Scene, plan_retirement
from audition.arena.roster import Roster, survivors
from audition.registry import alerts, champions, submissions
from audition.registry.columns import now
from audition.registry.database import Registry
from audition.registry.slots import Slots
from audition.registry.tables import Lease, Submission
from audition.settings.arena import ArenaSettings
from audition.submission.standings import RetirementPlan
from audition.submission.status import Status

ACTOR = "auto_deactivate"
_ALERTS = "outage/"
# Time for `reconcile` to restart a service, and for the battles that it failed to age out.
_ALERT_GRACE = outages.WINDOW + timedelta(minutes=10)


def plan(registry: Registry, settings: ArenaSettings, slots: int) -> RetirementPlan:
    """The dry run: what `retire` would do now."""
    silent = _silent(registry, settings, slots)
    with registry.reading() as session:
        return plan_retirement(_observe(session, settings, slots, silent), settings)


def retire(registry: Registry, settings: ArenaSettings, slots: int) -> RetirementPlan:
    """Carry out the plan. The caller then triggers the teardown of whoever was retired.

    It decides as the registry's only writer, so a second run, a promotion or a deactivation
    comes wholly before or wholly after, and the floor of survivors holds.
    """
    silent = _silent(registry, settings, slots)
    with registry.writing() as session:
        scene = _observe(session, settings, slots, silent)
        decision = plan_retirement(scene, settings)
        if retirement := decision.retirement:
            submissions.deactivate(
                session, retirement.submission_id, retirement.evidence, actor=ACTOR
            )
        _report_outage(session, scene, settings)
    return decision


def _silent(registry: Registry, settings: ArenaSettings, slots: int) -> set[str]:
    """Services are asked only when it matters, and never from inside a transaction."""
    with registry.reading() as session:
        waiting = _challenger(session, Slots.read(session, slots))
        services = Roster.read(session, settings, slots).services
    return outages.silent(services.values()) if waiting else set()


def _observe(
    session: Session, settings: ArenaSettings, capacity: int, silent: Collection[str]
) -> Scene:
    slots, champion = Slots.read(session, capacity), champions.current(session)
    held = {lease.submission_id: lease.slots for lease in slots.held if not lease.replica}
    challenger = _challenger(session, slots)
    outage_hours = _outage_hours(session, silent) if challenger else {}
    residents = [
        Resident(
            id=submission.id,
            age_hours=_hours_since(submission.deployed_at),
            champion=submission.id == champion,
            takes_traffic=submission.takes_traffic,
            outage_hours=outage_hours.get(submission.id),
            slots=held.get(submission.id, 1),
        )
        for submission in submissions.with_status(session, Status.DEPLOYED)
    ]
    waiting = (it.submission_id for it in slots.queue if it.submission_id not in slots.unplanned)
    parked = select(Submission.id).where(
        Submission.id.in_(held), Submission.teardown_blocked.is_not(None)
    )
    return Scene(
        residents,
        ratings.evidence(session),
        keep=survivors(session, settings, capacity),
        challenger=challenger.submission_id if challenger else None,
        challenger_leaves=capacity - challenger.slots if challenger else None,
        heir=next(filter(slots.shortage, waiting), None),
        parked=session.scalars(parked.order_by(Submission.number)).all(),
    )


def _outage_hours(session: Session, silent: Collection[str]) -> dict[str, float]:
    """By failing model. An outage counts from its alert, which ends with the first good look."""
    raised_at = {alert.key: alert.raised_at for alert in alerts.open_alerts(session)}
    failing = outages.failing(session).union(silent)
    return {model: _hours_since(raised_at.get(_ALERTS + model)) for model in failing}


def _hours_since(moment: datetime | None) -> float:
    return (now() - moment) / timedelta(hours=1) if moment else 0


def _challenger(session: Session, slots: Slots) -> Lease | None:
    """Slots that are on their way back count as free, so one challenger retires one model."""
    live = session.execute(
        select(Submission.id, Submission.plan.is_not(None)).where(
            Submission.status.in_([status for status in Status if status.live])
        )
    )
    passed_preflight = dict(live.all())
    staying: Sequence[Lease] = [
        lease
        for lease in slots.held
        if lease.submission_id in passed_preflight and not lease.replica
    ]
    # One that is still in preflight may yet be refused.
    queue = [lease for lease in slots.queue if passed_preflight.get(lease.submission_id)]
    settled = Slots(slots.capacity, staying, queue)
    return next((lease for lease in queue if settled.shortage(lease.submission_id)), None)


def _report_outage(session: Session, scene: Scene, settings: ArenaSettings) -> None:
    for model in scene.failing:
        alerts.raise_alert(
            session,
            _ALERTS + model,
            f"{model} fails its battles or does not answer, and a challenger waits. Read "
            f"`audition logs {model}`, then mend or deactivate it. Unless it is the champion, it "
            f"may be retired in {settings.max_outage_hours:g} hours.",
            grace=_ALERT_GRACE,
        )
    alerts.resolve(session, _ALERTS, still_open=[_ALERTS + model for model in scene.failing])
