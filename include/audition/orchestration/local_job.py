"""A job as a process of this machine."""

import time

from airflow.sdk import Context

from audition.backends.backend import Workload
from audition.backends.local import LocalBackend
from audition.backends.processes import DetachedProcess
from audition.errors import AuditionError, Blocked
from audition.lifecycle.jobs import close_attempt
from audition.lifecycle.run import Run
from audition.orchestration.job_operator import JobOperator
from audition.orchestration.steps import running


class LocalJob(JobOperator):
    _process: DetachedProcess | None = None

    def execute(self, context: Context) -> None:
        with running(context, self.submission_id, self.stage) as run:
            if self.launch(run, context):
                overdue = self._follow(run.platform.settings.lifecycle.job_timeout_seconds)
                close_attempt(run, self.work, if_silent=overdue)

    def start_job(self, run: Run, workload: Workload, context: Context) -> None:
        backend = run.platform.backend
        assert isinstance(backend, LocalBackend)
        self._process = backend.process(workload.name)
        backend.start(workload)

    def on_kill(self) -> None:
        if self._process:
            self._process.stop(grace_seconds=2)

    def _follow(self, timeout_seconds: float) -> AuditionError | None:
        """Copy its output to the task's log until it ends or runs out of time."""
        assert self._process
        deadline = time.monotonic() + timeout_seconds
        with self._process.log.open(errors="replace") as output:
            while time.monotonic() < deadline:
                ended = not self._process.running
                for line in output:
                    self.log.info("%s", line.rstrip())
                if ended:
                    return None
                time.sleep(0.05)
        return Blocked(
            f"The {self.stage} job was still running after {timeout_seconds:g} s.",
            "Raise AUDITION_LIFECYCLE_JOB_TIMEOUT_SECONDS if it needs longer.",
        )
