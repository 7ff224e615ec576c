"""Best of N: write the prompt, sample candidates, score them, choose."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from audition.errors import NotFound, Rejected
from audition.serving.config import PredictorConfig
from audition.serving.metrics import Metrics
from audition.serving.prompts.conversation import Conversation
from audition.serving.prompts.tokenizer import Tokenizer
from audition.serving.prompts.truncation import build_prompt
from audition.serving.sampler import Delta, Sampler, SampleRequest
from audition.submission.formatter import Formatter
from audition.submission.generation import GenerationOverrides, GenerationParams
from audition.web import Overloaded

if TYPE_CHECKING:
    from audition.serving.reward import RewardModel


@dataclass(frozen=True)
class Question:
    request: SampleRequest
    text: str = ""
    conversation: Conversation | None = None
    """What the reward model reads. A bare completion has none, and goes by likelihood."""
    replies: int = 1
    """How many of the candidates to give back."""


class Predictor:
    def __init__(
        self,
        config: PredictorConfig,
        tokenizer: Tokenizer,
        sampler: Sampler,
        reward_model: "RewardModel | None",
        max_requests: int,
    ) -> None:
        self.config, self.sampler, self.metrics = config, sampler, Metrics()
        self._tokenizer, self._reward_model = tokenizer, reward_model
        self._scoring = ThreadPoolExecutor(1, "reward")
        self._held, self._max_requests = 0, max_requests
        self.metrics.held.set_function(lambda: self._held)

    def check_name(self, name: str | None) -> None:
        if name not in (None, self.config.name):
            raise NotFound(
                f"There is no model {name!r} here.", f"Ask for {self.config.name!r}.", "model"
            )

    @contextmanager
    def holding(self, requests: int = 1) -> Iterator[None]:
        """Count requests in, or refuse them if there is no room."""
        if self._held and self._held + requests > self._max_requests:
            raise Overloaded(f"The service is busy with {self._held} requests.", "Try again soon.")
        self._held += requests
        try:
            yield
        finally:
            self._held -= requests

    async def chat(
        self,
        conversation: Conversation,
        overrides: GenerationOverrides | None = None,
        formatter: Formatter | None = None,
    ) -> Question:
        params = self._params(overrides)
        formatter = formatter or self.config.formatter
        prompt = await asyncio.to_thread(
            build_prompt, conversation, self._tokenizer, formatter, params.max_input_tokens
        )
        return Question(self._request(prompt.tokens, params), prompt.text, prompt.conversation)

    async def completion(self, prompt: str | list[int], overrides: GenerationOverrides) -> Question:
        """A prompt as it is: no template, no truncation, and none of the service's stop words."""
        if isinstance(prompt, str):
            prompt = await asyncio.to_thread(self._encode, prompt)
        usual, room = self.config.generation_params, self.sampler.context_tokens - len(prompt)
        length = max(min(usual.max_output_tokens, room), 1)
        defaults = {"stopping_words": [], "best_of": 1, "max_output_tokens": length}
        params = usual.model_copy(update=defaults | overrides.model_dump())
        return Question(self._request(prompt, params))

    async def answer(self, question: Question) -> list[Delta]:
        """Whole replies, the best first if there was a choice."""
        request = question.request
        choosing = request.params.best_of > question.replies
        rewarded = choosing and bool(self._reward_model and question.conversation)
        candidates = [Delta(index) for index in range(request.params.best_of)]
        request = replace(request, with_likelihood=choosing and not rewarded)
        async with aclosing(self._sample(request, stream=False)) as deltas:
            async for delta in deltas:
                candidates[delta.index] = candidates[delta.index].then(delta)
        if not choosing:
            return candidates
        if rewarded:
            scores = await self._rewards(question, [candidate.text for candidate in candidates])
        else:
            scores = [each.log_likelihood / max(each.tokens, 1) for each in candidates]
        # An empty reply is often the likeliest one, and never the best.
        candidates.sort(key=lambda each: (not each.text.strip(), -scores[each.index]))
        return [replace(each, index=i) for i, each in enumerate(candidates[: question.replies])]

    async def stream(self, question: Question) -> AsyncGenerator[Delta]:
        """Replies as they are written. A chosen one can only come whole."""
        if question.request.params.best_of > question.replies:
            for reply in await self.answer(question):
                yield reply
            return
        async with aclosing(self._sample(question.request, stream=True)) as deltas:
            async for delta in deltas:
                yield delta

    async def _sample(self, request: SampleRequest, *, stream: bool) -> AsyncGenerator[Delta]:
        self.metrics.prompt_tokens.inc(len(request.prompt))
        with self.metrics.sampling_seconds.time():
            async with aclosing(self.sampler.sample(request, stream=stream)) as deltas:
                async for delta in deltas:
                    self.metrics.generated_tokens.inc(delta.tokens)
                    yield delta

    async def _rewards(self, question: Question, replies: list[str]) -> list[float]:
        assert self._reward_model and question.conversation
        with self.metrics.scoring_seconds.time():
            return await asyncio.wrap_future(
                self._scoring.submit(self._reward_model.score, question.conversation, replies)
            )

    def _encode(self, text: str) -> list[int]:
        context = self.sampler.context_tokens
        if (tokens := self._tokenizer.encode_within(text, context)) is None:
            raise Rejected(f"The prompt exceeds the context of {context:,} tokens.", "Shorten it.")
        return tokens

    def _params(self, overrides: GenerationOverrides | None) -> GenerationParams:
        usual, chosen = self.config.generation_params, overrides.model_dump() if overrides else {}
        if overrides and "max_input_tokens" in chosen:
            return overrides.over(usual, self.sampler.context_tokens)
        # Asking for a long reply never costs history. If both do not fit, the request is refused.
        return usual.model_copy(update=chosen)

    def _request(self, tokens: list[int], params: GenerationParams) -> SampleRequest:
        if not tokens:
            raise Rejected("The prompt is empty.", "Give the model something to continue.")
        if len(tokens) + params.max_output_tokens > self.sampler.context_tokens:
            raise Rejected(
                f"{len(tokens):,} prompt tokens and {params.max_output_tokens:,} more exceed the "
                f"context of {self.sampler.context_tokens:,}.",
                "Shorten the prompt, or lower max_output_tokens (in OpenAI's terms, max_tokens).",
            )
        self._tokenizer.check_embedded(tokens)
        if params.temperature == 0:  # the candidates would all be the same
            params = params.model_copy(update={"best_of": 1})
        return SampleRequest(tokens, params)
