"""Leaderboards, ratings and comparisons, laid out for a terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from audition.arena.comparison import Comparison
from audition.cli.output import print_table, say
from audition.submission.standings import Entry, Leaderboard

if TYPE_CHECKING:
    from audition.arena.file_ratings import ModelRating

GROUPS_NOTE = "No votes connect the groups, so ratings compare only within each."


def print_leaderboard(board: Leaderboard, *, judges: bool) -> None:
    if not board.entries:
        return say("No model is on the leaderboard. `audition submit` deploys one.")
    grouped = any((entry.rating_group or 1) > 1 for entry in board.entries)
    named = any(entry.model_name != entry.submission_id for entry in board.entries)
    _print_rows([_entry_row(entry, grouped) | _name(entry, named) for entry in board.entries])
    voters = "model-labelled votes" if judges else "votes by people"
    say(f"\nFrom {board.votes:,} {voters}. Intervals are against the deployed models.")
    if any(entry.provisional and entry.num_battles for entry in board.entries):
        say("A rating with ? is provisional: it has too few battles to retire anyone.")
    if grouped:
        say(GROUPS_NOTE)
    if not board.votes and not judges:
        say("Vote with `audition compare ID ID`. A judge's votes are under --judges.")
    return None


def print_ratings(ratings: Sequence["ModelRating"]) -> None:
    grouped = ratings[-1].group > 1
    _print_rows(
        [
            ({"Group": each.group} if grouped else {})
            | {
                "Model": each.model,
                "Rating": f"{each.rating:.0f}",
                "95% interval": f"{each.low:.0f} to {each.high:.0f}",
                "Battles": f"{each.battles:,}",
            }
            for each in ratings
        ]
    )


def print_comparison(comparison: Comparison) -> None:
    if not comparison.matches:
        return say("No battle got a vote.")
    _print_rows(
        [
            {
                "Model": match.model,
                "Against": match.opponent,
                "Won": match.wins,
                "Lost": match.losses,
                "Tied": match.ties,
                "Share": f"{match.share:.0%}",
                "95% interval": f"{match.low:.0%} to {match.high:.0%}",
            }
            for match in comparison.matches
        ]
    )
    verdict = f"{comparison.winner} won" if comparison.winner else "No clear winner"
    voter = f"model-labelled by {comparison.judge}" if comparison.judge else "voted on by you"
    void = f", and {comparison.void} void" if comparison.void else ""
    advice = "" if comparison.winner else " More battles would narrow the intervals."
    return say(f"\n{verdict}. Battles: {comparison.battles} {voter}{void}.{advice}")


def _entry_row(entry: Entry, grouped: bool) -> dict[str, object]:
    rated = entry.celo_rating is not None
    interval = f"{entry.celo_rating_low:.0f} to {entry.celo_rating_high:.0f}" if rated else "-"
    return ({"Group": entry.rating_group} if grouped else {}) | {
        "#": entry.rank,
        "Submission": entry.submission_id,
        "Status": "champion" if entry.champion and entry.status.live else entry.status,
        "Rating": _figure(entry.celo_rating, ".0f") + ("?" if rated and entry.provisional else ""),
        "95% interval": interval,
        "Battles": f"{entry.num_battles:,}",
        "Won": _figure(entry.win_ratio, ".0%"),
        "Both bad": _figure(entry.num_both_bad / entry.num_battles if rated else None, ".0%"),
        "Safety": _figure(entry.family_friendly_score, ".2f"),
        "Req/s": _figure(entry.throughput_3p7s, ".2f"),
    }


def _name(entry: Entry, named: bool) -> dict[str, object]:
    name = None if entry.model_name == entry.submission_id else entry.model_name
    return {"Name": name} if named else {}


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _print_rows(rows: Sequence[dict[str, object]]) -> None:
    print_table(list(rows[0]), [list(row.values()) for row in rows])
