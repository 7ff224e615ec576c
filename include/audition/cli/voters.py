"""Who votes in `audition compare`: whoever is at the terminal, or a judge model."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from textwrap import indent

from pydantic import HttpUrl

from audition.arena.judges import EndpointJudge, RewardJudge
from audition.cli.output import note
from audition.errors import Rejected
from audition.settings import Settings, load_settings
from audition.submission.battles import Winner
from audition.submission.files import resolve_source
from audition.submission.openai import Message

_KEYS = {"a": Winner.A, "b": Winner.B, "t": Winner.TIE, "x": Winner.BOTH_BAD, "s": None}
_QUESTION = "Which is better? a, b, t (tie), x (both bad), s (skip) or q (quit), then Enter:"


class Quit(Exception):
    """The voter has had enough."""


@dataclass(frozen=True)
class Voter:
    decide: Callable[[Sequence[Message], str, str], Winner | None]
    """None skips the battle."""
    judge: str | None = None
    works_ahead: bool = False
    """It can decide several battles at once, and never skips one."""


def choose_voter(judge: str | None, url: str | None) -> Voter:
    if url:
        return _endpoint(judge, url, load_settings())
    return _reward_model(judge, load_settings()) if judge else Voter(_ask_at_the_terminal)


def _endpoint(model: str | None, url: str, settings: Settings) -> Voter:
    remedy = "Write it like --judge-url http://127.0.0.1:8000/v1 --judge model."
    try:
        address = str(HttpUrl(url))
    except ValueError:
        raise Rejected("--judge-url is not a URL.", remedy) from None
    if not model:
        raise Rejected("--judge-url needs the name of a model there.", remedy)
    key = settings.arena.judge_api_key
    judge = EndpointJudge(address, model, key.get_secret_value().strip() if key else None)
    return Voter(judge, model, works_ahead=True)


def _reward_model(judge: str, settings: Settings) -> Voter:
    from audition.checkpoints.sources import Sources

    name, sources = settings.serving.reward_model if judge == "default" else judge, Sources()
    note(f"Loading the judge, {name}.")
    folder = sources.classifier_folder(sources.pin_classifier(resolve_source(name)))
    return Voter(RewardJudge(folder, settings.device or "cpu"), name)


def _ask_at_the_terminal(messages: Sequence[Message], reply_a: str, reply_b: str) -> Winner | None:
    """Names are held back to the end: told after each vote, a voter soon learns the styles."""
    parts = [(message.role.capitalize(), message.text) for message in messages]
    for heading, text in [*parts, ("Reply A", reply_a), ("Reply B", reply_b)]:
        note(f"\n{heading}:\n{indent(text.strip(), '    ')}")
    while True:
        note(f"\n{_QUESTION}")
        key = (sys.stdin.readline() or "q").strip().lower()
        if key in ("q", "quit"):
            raise Quit
        if key in _KEYS or key == "tie":
            return _KEYS[key[0]]
