"""A submission's stages: which are done, which is running, and how long each took."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from audition.submission.record import Record
from audition.submission.status import Stage, Status
from audition.submission.story import Story

State = Literal["done", "running", "failed", "cancelled", "waiting"]

TITLES = {
    Stage.REGISTER: "Register",
    Stage.PREFLIGHT: "Preflight",
    Stage.SLOT: "Get a slot",
    Stage.QUANTIZE: "Quantize",
    Stage.DEPLOY: "Deploy",
    Stage.STRESS: "Stress check",
    Stage.PROFILE: "Profile",
    Stage.SCORE: "Safety score",
    Stage.TEARDOWN: "Tear down",
}


@dataclass(frozen=True)
class Step:
    title: str
    state: State
    seconds: float | None = None
    last_message: str | None = None


def timeline(
    record: Record, story: Story, measuring: Collection[Stage], now: datetime
) -> dict[Stage, Step]:
    """The stages that it reached and, while it lives, those still ahead of it."""
    times, steps = {time.stage: time for time in story.stages}, {}
    last_messages = {event.stage: event.message for event in story.events}
    for stage, title in TITLES.items():
        if time := times.get(stage):
            state = _state(record, story, measuring, stage)
            so_far = (now - time.started_at).total_seconds()
            seconds = so_far if state == "running" else time.seconds
            steps[stage] = Step(title, state, seconds, last_messages[stage])
        elif record.status.live and stage != Stage.TEARDOWN:
            steps[stage] = Step(title, "waiting")
    return steps


def _state(record: Record, story: Story, measuring: Collection[Stage], stage: Stage) -> State:
    if stage == Stage.TEARDOWN:
        if record.teardown_blocked:
            return "failed"
        return "running" if record.teardown_pending else "done"
    if stage in (Stage.PROFILE, Stage.SCORE):
        if record.benchmark if stage == Stage.PROFILE else record.safety:
            return "done"
        if not record.status.live:
            return "cancelled"
        return "running" if stage in measuring else "failed"
    if stage != record.stage or any(event.status == Status.DEPLOYED for event in story.events):
        return "done"
    if record.status == Status.PENDING:
        return "running"
    return "failed" if record.failure else "cancelled"
