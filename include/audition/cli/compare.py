"""The command for battles without users."""

from pathlib import Path
from typing import Annotated

import typer

from audition.cli.output import AsJson, note, print_json
from audition.errors import AuditionError, Rejected

app = typer.Typer()
PANEL = "Compare and rank"

BUILTIN_BATTLES_A_PAIR = 50


@app.command(rich_help_panel=PANEL)
def compare(
    models: Annotated[list[str], typer.Argument(metavar="ID ID...", help="Deployed submissions.")],
    prompts: Annotated[
        Path | None, typer.Option(help="Text, JSONL or CSV. Otherwise, model-written prompts.")
    ] = None,
    judge: Annotated[
        str | None,
        typer.Option(help="Let a model vote: default, a reward model, or a model at --judge-url."),
    ] = None,
    judge_url: Annotated[
        str | None, typer.Option(help="An OpenAI-compatible endpoint, ending like /v1.")
    ] = None,
    battles: Annotated[
        int | None, typer.Option(min=1, help="At most this many. Otherwise, all of --prompts.")
    ] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="The longest reply.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find out which model is better: vote blind yourself, or let a judge model vote."""
    from math import comb

    from audition.arena.comparison import bouts
    from audition.cli.arena_views import print_comparison
    from audition.cli.connection import connect
    from audition.cli.contest import Contest
    from audition.cli.voters import choose_voter
    from audition.evaluation.prompts import load_bank
    from audition.submission.battles import StagedBattleRequest
    from audition.submission.validation import parse

    if len(models) < 2 or len(set(models)) < len(models):
        raise Rejected("A comparison needs two or more different models.", "Name each one once.")
    most = battles or (None if prompts else BUILTIN_BATTLES_A_PAIR * comb(len(models), 2))
    requests = [
        parse(StagedBattleRequest, prompt.model_dump() | {"models": pair, "max_tokens": max_tokens})
        for prompt, pair in bouts(models, load_bank(prompts).prompts, most)
    ]
    contest = Contest(connect(), models)
    voter = choose_voter(judge, judge_url)
    report = print_json if as_json else print_comparison
    try:
        contest.run(requests, voter)
    except (AuditionError, KeyboardInterrupt):
        if contest.receipts:  # these votes are stored, so say what they show
            report(contest.result(voter))
        raise
    report(contest.result(voter))
    if uncounted := sum(not receipt.counted for receipt in contest.receipts):
        note(f"The leaderboard leaves out {uncounted}, past AUDITION_ARENA_MAX_VOTES_PER_VOTER.")
