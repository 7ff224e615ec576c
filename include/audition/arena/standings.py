"""The leaderboard, and one submission's place on it. These read the last fit, and fit nothing."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, func, or_, select
from sqlalchemy.orm import Session

from audition.registry import champions
from audition.registry.arena_tables import PastRating, Rating, Refit, Tally
from audition.registry.tables import Submission
from audition.settings import Settings
from audition.submission.battles import Panel
from audition.submission.standings import (
    Entry,
    HeadToHead,
    Leaderboard,
    LeaderboardQuery,
    RatingPoint,
    Standing,
)

_SAFETY = Submission.safety["family_friendly_score"].as_float()
_THROUGHPUT = Submission.profile["throughput_3p7s"].as_float()
_ENTRANT = (
    Submission.id.label("submission_id"),
    Submission.model_name,
    Submission.developer_uid,
    Submission.status,
    _SAFETY.label("family_friendly_score"),
    _THROUGHPUT.label("throughput_3p7s"),
)
_SORT_KEYS: dict[str, Any] = {
    "rating": Rating.elo,
    "battles": Rating.battles,
    "win_ratio": Rating.win_ratio,
    "safety": _SAFETY,
    "throughput": _THROUGHPUT,
    "newest": Submission.number,
}


def standing(
    session: Session, settings: Settings, submission_id: str, panel: Panel = Panel.PEOPLE
) -> Standing:
    return standings_of(session, settings, [submission_id], panel)[0]


def standings_of(
    session: Session, settings: Settings, ids: Sequence[str], panel: Panel = Panel.PEOPLE
) -> list[Standing]:
    theirs = select(Rating).where(Rating.panel == panel, Rating.submission_id.in_(ids))
    ratings = {rating.submission_id: rating for rating in session.scalars(theirs)}
    champion = champions.current(session)
    return [Standing(champion=it == champion, **_rated(ratings.get(it), settings)) for it in ids]


def leaderboard(session: Session, settings: Settings, query: LeaderboardQuery) -> Leaderboard:
    its_rating = (Rating.submission_id == Submission.id) & (Rating.panel == query.panel)
    # The page is chosen first, so that only its own reports are parsed.
    page = (
        select(Submission.id)
        .outerjoin(Rating, its_rating)
        .where(*_filters(query))
        .order_by(*_order(query))
        .offset(query.offset)
        .limit(query.limit)
    )
    rows = session.execute(
        select(*_ENTRANT, Rating)
        .outerjoin(Rating, its_rating)
        .where(Submission.id.in_(page))
        .order_by(*_order(query))
    )
    champion, refit = champions.current(session), session.get(Refit, query.panel)
    return Leaderboard(
        entries=[
            Entry(
                champion=row.submission_id == champion,
                **row._asdict(),
                **_rated(row.Rating, settings),
            )
            for row in rows
        ],
        total=session.scalars(select(func.count(Submission.id)).where(*_filters(query))).one(),
        votes=refit.votes if refit else 0,
        rated_at=refit.fitted_at if refit else None,
    )


def history(session: Session, submission_id: str, panel: Panel = Panel.PEOPLE) -> list[RatingPoint]:
    query = select(PastRating).filter_by(submission_id=submission_id, panel=panel)
    return [
        RatingPoint(
            at=past.created_at,
            battles=past.battles,
            rating=past.elo,
            low=past.elo - past.margin,
            high=past.elo + past.margin,
        )
        for past in session.scalars(query.order_by(PastRating.id))
    ]


def head_to_head(
    session: Session, submission_id: str, panel: Panel = Panel.PEOPLE
) -> list[HeadToHead]:
    """Its results against each opponent, the most frequent first."""
    sides = (
        (Tally.model_a, Tally.model_b, Tally.wins_a, Tally.wins_b),
        (Tally.model_b, Tally.model_a, Tally.wins_b, Tally.wins_a),
    )
    as_a, as_b = (
        select(
            other.label("opponent"),
            wins.label("wins"),
            losses.label("losses"),
            Tally.ties,
            Tally.both_bad,
        ).where(Tally.panel == panel, own == submission_id)
        for own, other, wins, losses in sides
    )
    opponent, *counts = as_a.union_all(as_b).subquery().columns
    totals = [func.sum(count).label(count.name) for count in counts]
    busiest = sum(totals[1:], totals[0]).desc()
    rows = session.execute(select(opponent, *totals).group_by(opponent).order_by(busiest, opponent))
    return [HeadToHead(**row._asdict()) for row in rows]


def _filters(query: LeaderboardQuery) -> list[ColumnElement[bool]]:
    filters: list[ColumnElement[bool]] = [
        Submission.status.in_(query.status) if query.status else Submission.deployed_at.is_not(None)
    ]
    if query.search:
        names = (Submission.id, Submission.model_name, Submission.developer_uid)
        filters.append(or_(*(name.icontains(query.search, autoescape=True) for name in names)))
    return filters


def _order(query: LeaderboardQuery) -> list[ColumnElement[Any]]:
    key = _SORT_KEYS[query.sort]
    order = [(key.asc() if query.ascending else key.desc()).nulls_last(), Submission.number.desc()]
    return [Rating.group_number.nulls_last(), *order] if query.sort == "rating" else order


def _rated(rating: Rating | None, settings: Settings) -> dict[str, Any]:
    if rating is None:
        return {}
    return {
        "num_battles": rating.battles,
        "num_wins": rating.wins,
        "num_ties": rating.ties,
        "num_both_bad": rating.both_bad,
        "win_ratio": rating.win_ratio,
        "celo_rating": rating.elo,
        "celo_rating_low": rating.elo - rating.margin,
        "celo_rating_high": rating.elo + rating.margin,
        "anchor_margin": rating.anchor_margin,
        "rating_group": rating.group_number,
        "rank": rating.rank,
        "provisional": rating.battles < settings.arena.min_battles,
    }
