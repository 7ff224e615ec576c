"""Commands that rank, promote and retire models."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from audition.cli import compare
from audition.cli.output import AsJson, note, print_json, say
from audition.errors import Rejected
from audition.submission.status import Status

app = typer.Typer()
app.add_typer(compare.app)
PANEL = compare.PANEL

Judges = Annotated[bool, typer.Option("--judges", help="Judge models' votes, not people's.")]


class ExportFormat(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


@app.command(rich_help_panel=PANEL)
def leaderboard(
    judges: Judges = False,
    status: Annotated[list[Status] | None, typer.Option(help="Only these statuses.")] = None,
    sort: Annotated[
        str, typer.Option(help="rating, battles, win_ratio, safety, throughput or newest.")
    ] = "rating",
    limit: Annotated[int, typer.Option(help="How many to show.")] = 100,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Rank the models by their ratings."""
    from audition.cli.arena_views import print_leaderboard
    from audition.cli.connection import connect
    from audition.submission.standings import Leaderboard

    if as_csv and as_json:
        raise Rejected("--csv and --json exclude each other.", "Give one of them.")
    query = {"panel": _panel(judges), "status": status, "sort": sort, "limit": limit}
    board = Leaderboard.model_validate(connect(offline_ok=True).get("/leaderboard", **query))
    if as_json:
        print_json(board.entries)
    elif as_csv:
        sys.stdout.write(board.as_csv())
    else:
        print_leaderboard(board, judges=judges)
    if board.total > len(board.entries):
        note(f"These are the first {limit} of {board.total:,}. --limit shows more.")


@app.command(rich_help_panel=PANEL)
def promote(
    submission_id: Annotated[str, typer.Argument(metavar="ID", help="A deployed submission.")],
    as_json: AsJson = False,
) -> None:
    """Make a model the champion: what apps get as `champion`, and never retired automatically."""
    from audition.cli.connection import connect

    succession = connect(offline_ok=True).post("/champion", {"submission_id": submission_id})
    if as_json:
        print_json(succession)
        return
    say(f"{succession['champion']} is the champion.")
    if previous := succession["previous"]:
        say(f"To roll back while the last one is deployed: audition promote {previous}")


@app.command(rich_help_panel=PANEL)
def retire(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would do.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run `auto_deactivate` now, ahead of its schedule."""
    from audition.cli.connection import connect
    from audition.submission.runs import Dag, RunRequest
    from audition.submission.standings import RetirementPlan

    airflow = connect(offline_ok=dry_run)
    plan = RetirementPlan.model_validate(airflow.get("/retirement"))
    if not dry_run:
        airflow.trigger(RunRequest.new(Dag.AUTO_DEACTIVATE, {}))
    (print_json if as_json else say)(plan)
    note("Nothing was changed." if dry_run else "Triggered auto_deactivate, which decides afresh.")


@app.command(rich_help_panel=PANEL)
def votes(
    form: Annotated[
        ExportFormat,
        typer.Option("--format", help="csv: every vote. jsonl: chosen and rejected replies."),
    ] = ExportFormat.CSV,
    judges: Judges = False,
    uncounted: Annotated[
        bool, typer.Option("--all", help="Also votes past a voter's cap.")
    ] = False,
) -> None:
    """Export votes to standard output, for `rate` or for training."""
    from audition.cli.connection import connect

    airflow = connect(offline_ok=True)
    sys.stdout.buffer.writelines(
        airflow.stream(f"/votes.{form}", panel=_panel(judges), uncounted=uncounted)
    )


@app.command(rich_help_panel=PANEL)
def rate(
    file: Annotated[Path, typer.Argument(help="CSV with model_a, model_b and winner columns.")],
    prior: Annotated[bool, typer.Option(help="Keep an undefeated model's rating finite.")] = True,
    side: Annotated[bool, typer.Option(help="Allow for a taste for the first reply.")] = True,
    anchor: Annotated[
        str | None, typer.Option(help="The model rated 1000. Otherwise the mean is.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Rate the models in a file of votes, with 95% intervals. It needs no stack."""
    from audition.arena.file_ratings import rate
    from audition.arena.vote_files import read_votes
    from audition.cli.arena_views import GROUPS_NOTE, print_ratings

    ratings = rate(read_votes(file), prior=prior, side=side, anchor=anchor)
    (print_json if as_json else print_ratings)(ratings)
    if ratings[-1].group > 1:
        note(GROUPS_NOTE)


def _panel(judges: bool) -> str:
    return "judges" if judges else "people"
