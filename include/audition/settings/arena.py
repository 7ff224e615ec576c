"""`AUDITION_ARENA_*`: battles, ratings and retirement."""

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr

from audition.settings.group import SettingsGroup


class ArenaSettings(SettingsGroup):
    battle_timeout_seconds: PositiveFloat = 120
    """How long a model may take to reply before its battle is void."""
    vote_within_seconds: PositiveFloat = 3600
    """How long a battle stays open for its vote."""
    max_votes_per_voter: PositiveInt = 25
    """How many of one person's votes count for a model, shared evenly among its deployed rivals."""
    conversation_keep_days: float = Field(30, ge=0, le=36_500)
    """How long a battle's conversation is stored once the battle has closed. Its vote stays."""
    anchor: str | None = None
    """The submission whose rating is 1000. Unset, it is the first that was voted on."""

    interval_seconds: PositiveFloat = 120
    """How often `auto_deactivate` refits the ratings and looks for a model to retire."""
    keep: PositiveInt | None = None
    """How many models always survive, and must beat one to retire it. Unset, half of what fits."""
    min_battles: PositiveInt = 200
    """Under this many battles a rating is provisional: the model neither beats nor is beaten."""
    margin_elo: PositiveFloat = 10
    """A difference in rating too small to matter. A smaller margin needs more votes."""
    error_rate: float = Field(0.05, gt=0, lt=0.5)
    """The chance that a model which is better by the margin loses one comparison."""
    max_age_hours: float = Field(72, gt=0, le=876_000)
    """How long a model may hold its slot against a waiting challenger while votes cannot decide."""
    max_outage_hours: PositiveFloat = 6
    """How long a model may keep failing, while others answer, before a challenger gets its slot."""

    judge_api_key: SecretStr | None = None
    """The key for the endpoint that `audition compare --judge-url` names."""
