"""What the tasks that run a job have in common, on either backend."""

from abc import abstractmethod
from typing import Any

from airflow.sdk import Context

from audition.backends.backend import Workload
from audition.lifecycle.jobs import JobStage, close_attempt, has_answered, open_attempt
from audition.lifecycle.run import Run
from audition.lifecycle.services import undo_if_ended
from audition.orchestration.steps import SubmissionOperator


class JobOperator(SubmissionOperator):
    """A job outlives its task's worker, and is named for its attempt, so the next try finds it."""

    def __init__(self, *, work: JobStage, **options: Any) -> None:
        super().__init__(**options)
        self.work = work

    @abstractmethod
    def start_job(self, run: Run, workload: Workload, context: Context) -> None:
        """Unless it is running already."""

    def launch(self, run: Run, context: Context) -> Workload | None:
        """The job to follow, or None if the stage is done."""
        if (workload := open_attempt(run, self.work)) is None:
            return None
        if has_answered(run):
            close_attempt(run, self.work)
            return None
        submission = run.submission()
        self.start_job(run, workload, context)
        undo_if_ended(run.platform, submission, workload.labels.token)
        run.submission()  # which raises, if that was undone
        return workload
