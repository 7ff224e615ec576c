"""A submission as its author wrote it: the conf of `submit_model`, or a YAML or JSON file."""

import re
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field, field_validator, model_validator

from audition.submission.formatter import Formatter
from audition.submission.generation import CHAT_DEFAULTS, GenerationOverrides, GenerationParams
from audition.submission.profiles import Profile
from audition.submission.validation import Input, invalid

_HUB_PAGE = re.compile(r"https://(?:huggingface|hf)\.co/([^/]+/[^/]+)/?")


def _one_line(text: str) -> str:
    if unprintable := next((character for character in text if not character.isprintable()), None):
        raise invalid(f"It holds the invisible character {unprintable!a}.", "Type it as one line.")
    return text


def _name(text: str) -> str:
    """Any kind of space will do, and so will the joiners in emoji and in Persian."""
    if not _one_line(re.sub(r"[ \xa0\u2000-\u200a\u202f\u3000\u200c\u200d]", "", text)):
        raise invalid("It has no visible character.", "Type a name, or leave it out.")
    return text


Line = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_one_line)]
ModelName = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_name)]


class Spec(Input):
    # YAML reads `model_name: 7` as a number.
    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)

    model_repo: Line
    """A Hugging Face repo id, an absolute folder or an s3:// prefix."""
    revision: Line | None = None
    """A branch, tag or commit of the repo. Empty means its main branch."""
    model_name: ModelName | None = None
    """The name to show on the leaderboard. Empty means the submission's id."""
    profile: Profile = Profile.AUTO
    """How to quantize. `auto` picks by device and fit."""
    reward_model: Line = "default"
    """What picks among the best_of candidates: `default`, `none` or a repo."""
    generation_params: GenerationOverrides = GenerationOverrides()
    """Sampling parameters. Those left out take their defaults."""
    formatter: Formatter | None = None
    """Your own prompt templates. Empty means the repo's chat template."""

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, data: object) -> object:
        """Forms send a cleared field as null or as an empty string."""
        if not isinstance(data, dict):
            return data
        return {
            key: value
            for key, value in data.items()
            if value not in (None, "") or key not in cls.model_fields
        }

    @field_validator("model_repo")
    @classmethod
    def _page_is_its_repo(cls, source: str) -> str:
        return page[1] if (page := _HUB_PAGE.fullmatch(source)) else source

    def generation(self, context_tokens: int) -> GenerationParams:
        defaults = GenerationParams() if self.formatter else CHAT_DEFAULTS
        return self.generation_params.over(defaults, context_tokens)

    def reward_source(self, default: str) -> str | None:
        """The reward model to load. The default one loads only when it has a choice to make."""
        if self.reward_model == "default":
            return default if self.generation_params.best_of > 1 else None
        return None if self.reward_model == "none" else self.reward_model
