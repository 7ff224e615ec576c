"""The one thing that an engine does: write several continuations of a prompt."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Protocol

from audition.submission.conversation import FinishReason
from audition.submission.generation import GenerationParams
from audition.web import HttpError


class ModelFailed(HttpError):
    """The model could not answer a request that was in order."""


@dataclass(frozen=True)
class SampleRequest:
    prompt: list[int]
    params: GenerationParams
    """`best_of` is the number of candidates."""
    ignore_eos: bool = False
    seed: int | None = None
    with_likelihood: bool = False


@dataclass(slots=True)
class Delta:
    """More of one candidate. Its last delta has a finish reason."""

    index: int
    text: str = ""
    tokens: int = 0
    log_likelihood: float = 0.0
    finish_reason: FinishReason | None = None

    def then(self, later: "Delta") -> "Delta":
        return Delta(
            self.index,
            self.text + later.text,
            self.tokens + later.tokens,
            self.log_likelihood + later.log_likelihood,
            later.finish_reason or self.finish_reason,
        )


class Sampler(Protocol):
    context_tokens: int

    def sample(self, request: SampleRequest, *, stream: bool) -> AsyncGenerator[Delta]:
        """Without `stream`, deltas may be as large as a candidate. Closing abandons the work."""

    async def is_alive(self) -> bool: ...

    async def close(self) -> None: ...
