"""Carrying out a plan."""

import logging
from collections.abc import Sequence

from audition.errors import AuditionError
from audition.lifecycle.platform import Platform
from audition.lifecycle.reconcile.actions import Action, Report, RunStates
from audition.lifecycle.reconcile.observation import observe
from audition.lifecycle.reconcile.plan import plan
from audition.registry import alerts
from audition.submission.failure import Failure
from audition.submission.runs import RunRequest

log = logging.getLogger(__name__)


def reconcile(platform: Platform, run_state: RunStates) -> list[RunRequest]:
    seen = observe(platform, run_state)
    blind = isinstance(seen.surroundings, AuditionError)
    if blind:
        log.error("Cannot look around: %s", seen.surroundings)
    steps = plan(seen, platform.settings.lifecycle)
    return apply(platform, steps, run_state, saw_everything=not blind)


def apply(
    platform: Platform, steps: Sequence[Action], run_state: RunStates, *, saw_everything: bool
) -> list[RunRequest]:
    """Gives the runs to trigger. An action that fails is reported, and holds up no other."""
    requests = []
    reports = [step for step in steps if isinstance(step, Report)]
    for step in steps:
        log.info("%(action)s %(subject)s: %(reason)s", step.describe())
        try:
            if not step.still_applies(run_state):
                log.info("That no longer applies.")
            elif request := step.apply(platform):
                requests.append(request)
        except Exception as error:
            log.exception("That failed.")
            message = (
                f"Reconcile could not act on {step.subject}. {step.reason} {Failure.of(error)}"
            )
            reports.append(report := Report(f"stuck/{step.subject}", message))
            report.apply(platform)
    if saw_everything:
        with platform.registry.writing() as session:
            still_open = [report.key for report in reports]
            alerts.resolve(session, Report.PREFIX, still_open=still_open)
    return requests
