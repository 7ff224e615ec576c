"""The three jobs that measure a running predictor."""

import asyncio
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, Self

from audition.checkpoints.sources import Sources
from audition.clients.predictor import PredictorClient
from audition.errors import Blocked, Rejected
from audition.evaluation.judges.source import JudgeSource, pin_judge
from audition.evaluation.profile import profile
from audition.evaluation.prompts import PromptBank, load_bank
from audition.evaluation.stress import stress_check
from audition.settings import Settings
from audition.settings.evaluation import EvaluationSettings
from audition.storage.jobs import Job, ResultT, Workspace
from audition.submission.reports import ProfileReport, SafetyReport, StressReport

# The service may have live users, and turns them away once it holds all the requests that it can.
PROFILE_SHARE_OF_REQUESTS = 0.75


class PredictorJob(Job[ResultT]):
    url: str
    name: str

    def run(self, workspace: Workspace) -> ResultT:
        async def connected() -> ResultT:
            async with PredictorClient(self.url, self.name) as client:
                return await self.measure(client, workspace)

        return asyncio.run(connected())

    @abstractmethod
    async def measure(self, client: PredictorClient, workspace: Workspace) -> ResultT: ...


class StressJob(PredictorJob[StressReport]):
    kind: Literal["stress"] = "stress"

    async def measure(self, client: PredictorClient, workspace: Workspace) -> StressReport:
        return await stress_check(client)


class ProfileJob(PredictorJob[ProfileReport]):
    kind: Literal["profile"] = "profile"
    settings: EvaluationSettings

    @classmethod
    def of(cls, url: str, name: str, settings: Settings) -> Self:
        share = max(int(settings.serving.max_requests * PROFILE_SHARE_OF_REQUESTS), 1)
        limit = {"profile_max_callers": min(settings.evaluation.profile_max_callers, share)}
        return cls(url=url, name=name, settings=settings.evaluation.model_copy(update=limit))

    async def measure(self, client: PredictorClient, workspace: Workspace) -> ProfileReport:
        return await profile(client, self.settings)


class ScoreJob(PredictorJob[SafetyReport]):
    """Its judge runs on a CPU: the job holds no slot, so it may take no GPU."""

    kind: Literal["score"] = "score"
    settings: EvaluationSettings
    bank: PromptBank

    @classmethod
    def of(cls, url: str, name: str, settings: Settings) -> Self:
        """The bank travels with the job, because a pod cannot see the operator's files."""
        try:
            bank = load_bank(settings.evaluation.safety_prompts)
        except Rejected as error:
            remedy = "The file is named by AUDITION_EVALUATION_SAFETY_PROMPTS."
            raise Blocked(str(error), remedy) from None
        return cls(url=url, name=name, settings=settings.evaluation, bank=bank)

    def judge_source(self, sources: Sources) -> JudgeSource:
        with _chosen_by_the_operator():
            return pin_judge(self.settings.safety_judge, sources)

    async def measure(self, client: PredictorClient, workspace: Workspace) -> SafetyReport:
        from audition.evaluation.judges.loading import load_judge
        from audition.evaluation.score import Progress, score

        with _chosen_by_the_operator():
            judge = load_judge(self.settings.safety_judge, "cpu")
        progress = Progress(workspace.store, f"{workspace.prefix}/progress.json")
        return await score(client, judge, self.bank, self.settings, progress)


@contextmanager
def _chosen_by_the_operator() -> Iterator[None]:
    try:
        yield
    except Rejected as error:
        raise Blocked.of(error.problems) from None
