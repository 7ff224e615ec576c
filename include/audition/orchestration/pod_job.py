"""A job as a pod."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import Any

from airflow.providers.cncf.kubernetes.hooks.kubernetes import KubernetesHook
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.pod_generator import PodGenerator
from airflow.sdk import Context
from airflow.triggers.base import BaseTrigger, TriggerEvent

from audition.backends.backend import Workload
from audition.backends.kubernetes.api import Cluster
from audition.backends.kubernetes.jobs import Ending, PodWatch
from audition.backends.kubernetes.kinds import POD, metadata_of
from audition.backends.kubernetes.patch import patched
from audition.backends.kubernetes.pods import CONTAINER, job_spec
from audition.errors import AuditionError, Blocked, Unavailable
from audition.lifecycle.jobs import close_attempt
from audition.lifecycle.run import Run
from audition.orchestration.job_operator import JobOperator
from audition.orchestration.steps import running
from audition.orchestration.waits import BACKSTOP
from audition.settings import load_settings
from audition.submission.failure import Failure

POLL_SECONDS = 1


class PodJob(JobOperator, KubernetesPodOperator):
    def __init__(self, **options: Any) -> None:
        super().__init__(
            namespace=load_settings().kubernetes.namespace,
            base_container_name=CONTAINER,
            random_name_suffix=False,
            termination_message_policy="FallbackToLogsOnError",
            deferrable=True,
            **options,
        )

    @cached_property
    def hook(self) -> KubernetesHook:
        """With no connection and no default, either of which might lead to another cluster."""
        cluster = load_settings().kubernetes
        return KubernetesHook(
            kubernetes_conn_id=None,
            in_cluster=cluster.kubeconfig is None,
            config_file=str(cluster.kubeconfig) if cluster.kubeconfig else None,
            cluster_context=cluster.context,
        )

    def execute(self, context: Context) -> None:
        with running(context, self.submission_id, self.stage) as run:
            if (workload := self.launch(run, context)) is None:
                return
        settings = run.platform.settings
        seconds = settings.lifecycle.job_timeout_seconds
        seconds += settings.kubernetes.schedule_timeout_seconds
        self.defer(
            trigger=PodTrigger(name=workload.name, deadline=time.time() + seconds),
            method_name="resume",
            timeout=timedelta(seconds=seconds) + BACKSTOP,
        )

    def start_job(self, run: Run, workload: Workload, context: Context) -> None:
        """Not by the provider's search for its task's pod, which may find a closed attempt's."""
        settings = run.platform.settings
        self.pod_template_dict = POD.manifest(
            metadata_of(workload.name, workload.labels), job_spec(workload, settings)
        )
        self.pod = self.build_pod_request_obj(context)
        # The client's models drop any field that they do not know, so those are put back.
        manifest = patched(self.pod_template_dict, PodGenerator.serialize_pod(self.pod))
        created = Cluster(settings.kubernetes).create(POD, manifest)
        self.log.info("%s %s.", "Created" if created else "Reattached to", workload.name)

    def resume(self, context: Context, event: dict[str, Any]) -> None:
        trouble = event["trouble"] and Failure.model_validate(event["trouble"]).error()
        with running(context, self.submission_id, self.stage) as run:
            close_attempt(run, self.work, if_silent=trouble)


class PodTrigger(BaseTrigger):
    """Copies the pod's output to the task's log until it ends.

    The provider's own trigger keeps a copy of the credentials, which then expire, gives up on a
    healthy pod when the API is away, and reports one that finds no node as a time-out.
    """

    def __init__(self, name: str, deadline: float) -> None:
        super().__init__()
        self.name, self.deadline = name, deadline

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"name": self.name, "deadline": self.deadline}

    @cached_property
    def watch(self) -> PodWatch:
        return PodWatch(load_settings().kubernetes, self.name)

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while (ending := await asyncio.to_thread(self._look)) is None:
            await asyncio.sleep(POLL_SECONDS)
        trouble = ending.trouble and Failure.of(ending.trouble).model_dump(mode="json")
        yield TriggerEvent({"trouble": trouble})

    async def on_kill(self) -> None:
        await asyncio.to_thread(self.watch.stop)

    def _look(self) -> Ending | None:
        ending = None
        try:
            with suppress(Unavailable):  # the pod goes on while the cluster cannot be asked
                ending = self.watch.ending()
        except AuditionError as error:
            return Ending(error)
        for line in self.watch.new_lines():
            self.log.info("%s", line)
        if ending is None and time.time() > self.deadline:
            return Ending(
                Blocked(
                    f"The pod {self.name} was not seen to end in the time allowed.",
                    "Check the cluster's events, or raise AUDITION_LIFECYCLE_JOB_TIMEOUT_SECONDS.",
                )
            )
        return ending
