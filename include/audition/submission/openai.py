"""Requests in the OpenAI protocol, with the extensions that vLLM made common."""

import sys
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, field_validator, model_validator

from audition.submission.conversation import MAX_TURNS, Name
from audition.submission.generation import MAX_COUNT, GenerationOverrides, StopWord
from audition.submission.validation import Input, invalid, parse

EVERY_TOKEN = MAX_COUNT
IDLE_PARAMETERS = {
    "metadata",
    "parallel_tool_calls",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "store",
    "user",
}
"""OpenAI's bookkeeping, which has no bearing on a reply."""
PLAIN_TEXT = {
    "echo": False,
    "logit_bias": {},
    "logprobs": False,
    "modalities": ["text"],
    "response_format": {"type": "text"},
    "suffix": "",
    "tool_choice": "none",
    "tools": [],
    "top_logprobs": 0,
}
"""What is not supported, with the value by which a client says that it does not want it."""


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class Message(BaseModel):
    """Other keys are let through, since clients send a reply back with all that it came with."""

    role: Literal["system", "developer", "user", "assistant"]
    content: str | Annotated[list[TextPart], Field(fail_fast=True)]
    name: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_reply_may_have_no_content(cls, data: object) -> object:
        match data:
            case {"role": "assistant", "content": None, **rest}:
                return rest | {"role": "assistant", "content": ""}
        return data

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part.text for part in self.content)


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class OpenAIRequest(Input):
    """What both endpoints take. A parameter that is left out or null has the service's value."""

    model: str | None = Field(None, max_length=1000)
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, ge=0, le=1)
    min_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=-1)
    """0 and -1 mean no limit."""
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    max_tokens: int | None = Field(None, ge=1)
    stop: StopWord | Annotated[list[StopWord], Field(max_length=64)] | None = None
    """These replace the service's stop words; an empty list means none."""
    n: int = Field(1, ge=1, le=16)
    best_of: int | None = Field(None, ge=1, le=16)
    """How many candidates the `n` replies are chosen from."""
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    ignore_eos: bool = False
    stream: bool = False
    stream_options: StreamOptions | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_what_asks_for_nothing(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        given = {key: value for key, value in data.items() if value is not None}
        for key, off in PLAIN_TEXT.items():
            value = given.pop(key, off)
            if value != off or type(value) is not type(off):  # `logprobs: 0` asks for some
                raise invalid(f"{key} is not supported: replies are plain text.", "Leave it out.")
        return {key: value for key, value in given.items() if key not in IDLE_PARAMETERS}

    def overrides(self) -> GenerationOverrides:
        return parse(
            GenerationOverrides,
            {name: value for name, value in self._parameters().items() if value is not None},
        )

    def _parameters(self) -> dict[str, Any]:
        return self.model_dump(include=set(GenerationOverrides.model_fields)) | {
            "top_p": sys.float_info.min if self.top_p == 0 else self.top_p,
            "top_k": EVERY_TOKEN if self.top_k in (0, -1) else self.top_k,
            "stopping_words": [self.stop] if isinstance(self.stop, str) else self.stop,
            "max_output_tokens": self.max_tokens,
        }


class ChatRequest(OpenAIRequest):
    messages: list[Message] = Field(min_length=1, max_length=MAX_TURNS)
    max_completion_tokens: int | None = Field(None, ge=1)

    def _parameters(self) -> dict[str, Any]:
        limit = self.max_completion_tokens or self.max_tokens
        return super()._parameters() | {"max_output_tokens": limit}


class CompletionRequest(OpenAIRequest):
    prompt: str | Annotated[list[NonNegativeInt], Field(fail_fast=True)]
    """One prompt, as text or token ids. It is used as it is: control tokens in it count."""

    @field_validator("prompt", mode="before")
    @classmethod
    def _batch_of_one_is_its_prompt(cls, prompt: object) -> object:
        match prompt:
            case [str() | list() as only]:
                return only
            case [str() | list(), *_]:
                raise invalid("This is a batch of prompts.", "Send each in a request of its own.")
        return prompt
