"""An OpenAI-compatible server, such as vLLM, behind the sampler's interface."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

import httpx

from audition.errors import AuditionError, Rejected, Unavailable
from audition.serving.engine.sampling import GREEDY_BELOW
from audition.serving.prompts.tokenizer import Tokenizer
from audition.serving.sampler import Delta, ModelFailed, SampleRequest
from audition.web import Overloaded

SILENCE_SECONDS = 600


class RemoteSampler:
    def __init__(self, url: str, model: str, tokenizer: Tokenizer, context_tokens: int) -> None:
        self.context_tokens = context_tokens
        self._model, self._tokenizer = model, tokenizer
        self._special_ids = {tokenizer.spell(id): id for id in tokenizer.special_ids}
        self._http = httpx.AsyncClient(
            base_url=url,
            timeout=SILENCE_SECONDS,
            # A kept connection may be closed just as it is reused, and on loopback one is cheap.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
            trust_env=False,
        )

    async def sample(self, request: SampleRequest, *, stream: bool) -> AsyncGenerator[Delta]:
        unfinished = request.params.best_of
        try:
            async with self._http.stream("POST", "/v1/completions", json=self._body(request)) as r:
                if r.is_error:
                    raise _refusal(r.status_code, (await r.aread()).decode(errors="replace"))
                async for line in r.aiter_lines():
                    for delta in _deltas(line):
                        unfinished -= delta.finish_reason is not None
                        yield delta
        except httpx.TransportError as error:
            raise _gone(type(error).__name__) from error
        if unfinished:
            raise _gone("its answer broke off")

    async def is_alive(self) -> bool:
        with suppress(httpx.TransportError):
            return (await self._http.get("/health", timeout=5)).is_success
        return False

    async def wait_until_alive(self) -> None:
        """For as long as it takes: whoever deploys a service has the deadline."""
        while not await self.is_alive():
            await asyncio.sleep(0.5)

    async def close(self) -> None:
        await self._http.aclose()

    def _body(self, request: SampleRequest) -> dict[str, Any]:
        params, vocabulary = request.params, self._tokenizer.embedded_tokens
        # The server strips special tokens before it looks for stop words, so these go by id.
        stop_ids = {self._special_ids[w] for w in params.stopping_words if w in self._special_ids}
        if not request.ignore_eos:
            stop_ids |= self._tokenizer.end_ids
        same_names = {"temperature", "top_p", "min_p", "presence_penalty", "frequency_penalty"}
        body = params.model_dump(include=same_names) | {
            "model": self._model,
            "prompt": request.prompt,
            "n": params.best_of,
            "max_tokens": params.max_output_tokens,
            "top_k": min(params.top_k, vocabulary),
            "stop": params.stopping_words,
            "stop_token_ids": sorted(id for id in stop_ids if id < vocabulary),
            "ignore_eos": request.ignore_eos,
            "logprobs": 1,  # which is also the only count of each candidate's tokens
            "stream": True,
        }
        if params.temperature < GREEDY_BELOW:  # vLLM refuses several candidates at temperature 0
            body |= {"temperature": 1, "top_k": 1}
        if request.seed is not None:
            body["seed"] = request.seed % 2**31  # to the server, -1 is no seed
        return body


def _deltas(line: str) -> list[Delta]:
    if not line.startswith("data: {"):
        return []
    chunk = json.loads(line.removeprefix("data: "))
    if error := chunk.get("error"):  # a stream has its status before the request is looked at
        raise _refusal(error["code"], error["message"])
    return [_delta(choice) for choice in chunk["choices"]]


def _delta(choice: dict[str, Any]) -> Delta:
    logprobs = choice.get("logprobs") or {}
    # llama.cpp reports them in the shape of a chat completion's.
    each = logprobs.get("token_logprobs") or [t["logprob"] for t in logprobs.get("content", [])]
    if any(value is None or value != value for value in each):
        raise ModelFailed("The model's logits are NaN.", "Check its weights.")
    if (reason := choice.get("finish_reason")) not in (None, "stop", "length"):
        raise _gone(f"it ended a reply with {reason!r}")
    return Delta(choice["index"], choice["text"], len(each), sum(each), reason)


def _refusal(status: int, text: str) -> AuditionError:
    cause = f"The engine answered {status}: {text[:500]}"
    if status in (400, 422):
        return Rejected(cause, "Change the request.")
    if status in (429, 503):
        return Overloaded(cause, "Try again soon.")
    return ModelFailed(cause, "The engine's log has the details.")


def _gone(detail: str) -> Unavailable:
    return Unavailable(f"The engine does not answer ({detail}).", "See its container's log.")
