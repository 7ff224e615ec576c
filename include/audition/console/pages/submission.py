"""One submission's page, and the wait for a run to register it."""

from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Path, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel
from sqlalchemy import select

from audition.arena import ratings, standings
from audition.console.access import PlatformDep, Reader
from audition.console.pages.timeline import timeline
from audition.console.rendering import Page
from audition.errors import NotFound
from audition.lifecycle import records
from audition.quantization.result import QuantizeResult
from audition.registry import submissions
from audition.registry.columns import now
from audition.registry.tables import Measurement
from audition.submission.battles import Panel
from audition.submission.reports import ProfileReport, SafetyReport
from audition.submission.runs import Dag

ReportT = TypeVar("ReportT", bound=BaseModel)

router = APIRouter()


@router.get("/submissions/{submission_id}")
def show_submission(
    platform: PlatformDep, page: Page, submission_id: str, panel: Panel = Panel.PEOPLE
) -> Response:
    ratings.freshen(platform.registry, platform.settings.arena, panel)
    with platform.registry.reading() as session:
        submission = submissions.get(session, submission_id)
        record = records.record(platform, session, submission)
        story = records.story(session, submission)
        measuring = select(Measurement.stage).filter_by(submission_id=submission.id)
        return page(
            "submission.html",
            record=record,
            story=story,
            steps=timeline(record, story, session.scalars(measuring).all(), now()),
            panel=panel,
            standing=standings.standing(session, platform.settings, submission.id, panel),
            history=standings.history(session, submission.id, panel),
            opponents=standings.head_to_head(session, submission.id, panel),
            quantization=_report(QuantizeResult, record.quantization),
            profile=_report(ProfileReport, record.benchmark),
            safety=_report(SafetyReport, record.safety),
        )


@router.get("/runs/{run_id}")
def await_registration(
    platform: PlatformDep,
    page: Page,
    user: Reader,
    request: Request,
    run_id: Annotated[str, Path(pattern=r"^\w[\w.~:+-]*$")],
) -> Response:
    # The run is asked first, so that one which registers and ends meanwhile is still found.
    state = user.airflow().run_state(Dag.SUBMIT, run_id)
    with platform.registry.reading() as session:
        submission = submissions.of_run(session, run_id)
    if submission:
        return RedirectResponse(f"{request.scope['root_path']}/submissions/{submission.id}", 303)
    if not state.active:
        raise NotFound(
            f"The run {run_id} is not running, and registered no submission.",
            "Read the log of its `register` task in Airflow.",
        )
    return page("run.html", run_id=run_id)


def _report(kind: type[ReportT], stored: dict[str, Any] | None) -> ReportT | None:
    return kind.model_validate(stored) if stored else None
