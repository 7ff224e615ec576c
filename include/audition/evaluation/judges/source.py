"""Where a judge comes from, and the room that it needs. Imports no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from audition.checkpoints.checkpoint import PinnedSource
from audition.checkpoints.sources import Sources
from audition.errors import AuditionError, NotFound, Problem, Rejected
from audition.submission.files import resolve_source

RUNTIME_BYTES = 3 * 2**29
"""Libraries, and the activations of one batch."""


@dataclass(frozen=True)
class JudgeSource:
    kind: Literal["classifier", "guard"]
    pinned: PinnedSource

    @property
    def memory_bytes(self) -> int:
        """Most processors run 16-bit weights as float32."""
        return RUNTIME_BYTES + 2 * self.pinned.size_bytes


def pin_judge(name: str, sources: Sources) -> JudgeSource:
    source = resolve_source(name)
    with naming_the_setting():
        try:
            return JudgeSource("classifier", sources.pin_classifier(source))
        except NotFound:
            raise
        except Rejected:
            guard = sources.inspect(source)
        if guard.base:
            raise Rejected(f"{source} is a LoRA adapter.", "Merge it into its base model.")
        return JudgeSource("guard", guard.source)


@contextmanager
def naming_the_setting() -> Iterator[None]:
    try:
        yield
    except AuditionError as error:
        raise error.of(
            Problem(
                f"The safety judge cannot be loaded. {problem.cause}",
                f"{problem.remedy} To use another judge, set AUDITION_EVALUATION_SAFETY_JUDGE.",
            )
            for problem in error.problems
        ) from None
