"""Where submissions stand in the arena, as the record, the leaderboard and the dry run show it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from audition.submission.battles import Panel
from audition.submission.spreadsheet import csv_text
from audition.submission.status import Status
from audition.submission.validation import Input

SortKey = Literal["rating", "battles", "win_ratio", "safety", "throughput", "newest"]


class Standing(BaseModel):
    num_battles: int = 0
    num_wins: int = 0
    num_ties: int = 0
    num_both_bad: int = 0
    win_ratio: float | None = None
    """A tie or a "both bad" is half a win, as it is in the rating."""
    celo_rating: float | None = None
    celo_rating_low: float | None = None
    celo_rating_high: float | None = None
    """The 95% interval against the models now deployed: what to compare rivals by."""
    anchor_margin: float | None = None
    """Half the 95% interval against the anchor, which widens with every successor."""
    rating_group: int | None = None
    """Ratings compare only within a group: models that votes connect. The main one is 1."""
    rank: int | None = None
    provisional: bool = True
    champion: bool = False


class Entrant(BaseModel):
    submission_id: str
    model_name: str
    developer_uid: str
    status: Status
    family_friendly_score: float | None
    throughput_3p7s: float | None


class Entry(Standing, Entrant):
    """A line of the leaderboard."""


class LeaderboardQuery(Input):
    panel: Panel = Panel.PEOPLE
    status: list[Status] = []
    """Empty means every submission that was ever deployed."""
    search: str = Field("", max_length=200, pattern=r"^[^\x00]*$")
    """Part of an id, a name or a submitter."""
    sort: SortKey = "rating"
    ascending: bool = False
    offset: int = Field(0, ge=0, le=10**9)
    limit: int = Field(50, ge=1, le=100_000)


class Leaderboard(BaseModel):
    entries: list[Entry]
    total: int
    """How many submissions match, on all pages."""
    votes: int
    rated_at: datetime | None

    def as_csv(self) -> str:
        return csv_text([list(Entry.model_fields), *(dict(each).values() for each in self.entries)])


class RatingPoint(BaseModel):
    at: datetime
    battles: int
    rating: float
    low: float
    high: float


class HeadToHead(BaseModel):
    opponent: str
    wins: int
    losses: int
    ties: int
    both_bad: int


class Retirement(BaseModel):
    submission_id: str
    verdict: Literal["beaten", "inconclusive", "outage"]
    evidence: str
    """For the submitter."""


class RetirementPlan(BaseModel):
    retirement: Retirement | None = None
    reason: str
    """For the operator: why this, or why nothing."""

    def __str__(self) -> str:
        return f"{self.reason}\n{self.retirement.evidence}" if self.retirement else self.reason


class Nomination(Input):
    submission_id: str


class Succession(BaseModel):
    champion: str
    previous: str | None
