"""How long each command, REST call and console page takes, on a small installation and a large one.

    python -m benchmarks.interfaces --size small|large

The large one is ten times a busy team's year. Everything goes over HTTP to the local stack, so
Airflow's login check is in the times, and a command is a whole process. Models and judges answer
at once, so the times are Audition's own.
"""

import argparse
import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from sqlalchemy import update

from audition.arena import ratings
from audition.lifecycle.platform import Platform
from audition.registry import submissions
from audition.registry.columns import now
from audition.registry.tables import Lease, Submission
from audition.settings import Settings
from audition.submission.runs import Dag
from benchmarks.arena_data import SLOTS, fill, model_id
from tests.support.arena import change, enqueue
from tests.support.console import reports
from tests.support.models import CHAT_MODEL
from tests.support.scripted import scripted
from tests.support.stack import LocalStack


@dataclass(frozen=True)
class Size:
    submissions: int
    votes: int
    queued: int
    events: int
    turns: int
    battles: int


SIZES = {
    "small": Size(submissions=25, votes=2000, queued=2, events=15, turns=1, battles=8),
    "large": Size(
        submissions=5000, votes=1_000_000, queued=200, events=200, turns=201, battles=500
    ),
}
REPEATS = {"page": 9, "REST": 9, "CLI": 3}
REPEAT_UNDER_SECONDS = 3


def prepare(home, size, service_url):
    """Every slot is held, there is a queue, and one model has every report and a long log."""
    platform, first = Platform(Settings(home=home)), size.submissions - SLOTS
    registry, model = platform.registry, model_id(first)
    fill(registry, size.submissions, size.votes)
    ratings.refit(registry, platform.settings.arena)
    change(registry, model, **reports())
    with registry.writing() as session:
        deployed = update(Submission).filter_by(status="deployed")
        session.execute(deployed.values(service_url=service_url))
        for number in range(first, size.submissions):
            session.add(Lease(submission_id=model_id(number), granted_at=now()))
        for number in range(size.events):
            submissions.tell(session, submissions.get(session, model), f"Event number {number}.")
    for number in range(size.queued):
        enqueue(registry, f"lab/challenger-{number}")
    return model, model_id(first + 1)


def timed(kind, name, work, *, once=False):
    """Prints a row: the first call, which may find caches cold, and the median of those after."""

    def milliseconds():
        started = perf_counter()
        results.append(work())
        return 1000 * (perf_counter() - started)

    results = []
    first = milliseconds()
    is_repeated = not once and first < 1000 * REPEAT_UNDER_SECONDS
    later = f"{median(milliseconds() for _ in range(REPEATS[kind])):,.0f}" if is_repeated else ""
    print(f"| {kind} | {name} | {first:,.0f} | {later} |", flush=True)
    return results[0]


def time_pages(http, size, model):
    for page in (
        *("", f"?offset={size.submissions - 25}", "?sort=safety", "?search=model-12"),
        *(f"submissions/{model}", f"submit?resubmit={model}", "arena", "fleet"),
        *("fleet/retirement", "leaderboard.csv"),
    ):
        timed("page", f"/{page}", lambda it=page: http.get(f"/audition/{it}").raise_for_status())


def time_rest(airflow, size, model):
    def post(path, body=None, **options):
        return timed("REST", f"POST {path}", partial(airflow.post, path, body), **options)

    one = f"/submissions/{model}"
    for path in (
        *("/submissions", one, f"{one}/story", f"{one}/ratings", f"{one}/opponents"),
        *("/leaderboard", "/retirement", "/reconcile", "/keys", "/votes.jsonl"),
    ):
        timed("REST", f"GET {path}", partial(airflow.get, path))
    roles = ("user", "assistant")
    turns = [{"role": roles[turn % 2], "content": "And then? " * 20} for turn in range(size.turns)]
    post(f"{one}/chat", {"messages": turns})
    battle = post("/battles", {"messages": turns})
    vote = partial(airflow.post, f"/battles/{battle['id']}/vote", {"winner": "a"})
    timed("REST", "POST /battles/ID/vote", vote, once=True)
    post("/champion", {"submission_id": model})
    post("/keys", {"name": "rest"}, once=True)
    post("/preview", {})
    post("/preflight", {"model_repo": CHAT_MODEL})
    post("/doctor")
    revoke = partial(airflow.call, "DELETE", "/audition/api/keys/rest")
    timed("REST", "DELETE /keys/NAME", revoke, once=True)


def time_commands(stack, size, model, rival, judge_url):
    def command(line, *hidden, **options):
        return timed("CLI", line, partial(stack.cli, *line.split(), *hidden), **options).stdout

    for line in (
        *("--help", "list", "list --limit 10000", f"show {model}", f"logs {model}", "leaderboard"),
        *("leaderboard --limit 10000", "leaderboard --limit 10000 --csv", "retire --dry-run"),
        *("reconcile --dry-run", f"promote {rival}", f"chat {model} Hello", "keys list"),
        *("doctor", f"check {CHAT_MODEL}"),
    ):
        command(line)
    command("keys create cli", once=True)
    command("keys revoke cli", once=True)
    (votes := stack.home.root / "votes.csv").write_text(command("votes"))
    command("rate", votes)
    (prompts := stack.home.root / "prompts.txt").write_text("And then?\n" * size.battles)
    contest = (model, rival, "--prompts", prompts, "--judge", "judge", "--judge-url", judge_url)
    command("compare", *contest, once=True)
    submitted = json.loads(command("submit", CHAT_MODEL, "--json", once=True))["submission_id"]
    command("resubmit", submitted, once=True)
    command("deactivate --wait", submitted, once=True)


def main(size):
    print(f"{size}, SQLite\n| Interface | Call | First, ms | Median of the later, ms |")
    with TemporaryDirectory() as home, scripted(lambda _: "Verdict: tie") as server:
        stack = LocalStack(Path(home), {"AUDITION_SLOTS": str(SLOTS)})
        try:
            timed("CLI", "up, the first time", stack.up, once=True)
            stack.pause(Dag.RECONCILE, Dag.AUTO_DEACTIVATE)  # they would act on the made-up rows
            model, rival = prepare(home, size, server.url)
            time_pages(stack.airflow.http, size, model)
            time_rest(stack.airflow, size, model)
            time_commands(stack, size, model, rival, server.url)
        finally:
            timed("CLI", "down", partial(stack.cli, "down"), once=True)
        timed("CLI", "list, with the stack down", partial(stack.cli, "list"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="large")
    main(SIZES[parser.parse_args().size])
