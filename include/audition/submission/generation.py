"""How replies are sampled."""

from typing import Annotated, Any

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from audition.errors import Rejected
from audition.submission.validation import Input

# Far past any vocabulary or context. Airflow cannot carry a conf with a number over 64 bits.
MAX_COUNT = 2**31 - 1

StopWord = Annotated[str, Field(min_length=1, max_length=200)]


class GenerationParams(Input):
    """A complete set. The defaults are those of a submission with a formatter."""

    temperature: float = Field(1.0, ge=0)
    top_p: float = Field(1.0, gt=0, le=1)
    min_p: float = Field(0.0, ge=0, le=1)
    top_k: int = Field(40, ge=1, le=MAX_COUNT)
    presence_penalty: float = Field(0.0, ge=-2, le=2)
    frequency_penalty: float = Field(0.0, ge=-2, le=2)
    stopping_words: list[StopWord] = Field(["\n"], max_length=64)
    max_input_tokens: int = Field(1024, ge=16, le=MAX_COUNT)
    max_output_tokens: int = Field(64, ge=1, le=MAX_COUNT)
    best_of: int = Field(1, ge=1, le=16)


CHAT_DEFAULTS = GenerationParams(
    temperature=0.7, stopping_words=[], max_input_tokens=2048, max_output_tokens=256
)


class GenerationOverrides(GenerationParams):
    """Only the parameters that someone set, which is also all that is serialized."""

    @model_serializer(mode="wrap")
    def _only_those_set(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {
            key: value for key, value in serialize(self).items() if key in self.model_fields_set
        }

    def over(self, defaults: GenerationParams, context_tokens: int) -> GenerationParams:
        """Fill the gaps from `defaults`. A default length shrinks to fit; a chosen one must fit."""
        chosen = self.model_dump()
        output = chosen.get("max_output_tokens", defaults.max_output_tokens)
        if "max_output_tokens" not in chosen:
            left = context_tokens - chosen.get("max_input_tokens", defaults.max_input_tokens)
            fair_share = 1 if "max_input_tokens" in chosen else context_tokens // 4
            output = min(output, max(left, fair_share))
        room = max(context_tokens - output, 16)
        prompt = chosen.get("max_input_tokens", min(defaults.max_input_tokens, room))
        if prompt + output > context_tokens:
            raise Rejected(
                f"{prompt} input and {output} output tokens exceed the model's context of "
                f"{context_tokens}.",
                "Lower max_input_tokens or max_output_tokens.",
                "generation_params",
            )
        lengths = {"max_input_tokens": prompt, "max_output_tokens": output}
        return defaults.model_copy(update=chosen | lengths)
