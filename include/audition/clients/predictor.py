"""A running predictor, over KServe V1 and the OpenAI protocol."""

import json
import math
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from textwrap import shorten
from typing import Any, Self

import httpx
from pydantic import BaseModel

from audition.errors import AuditionError, Blocked, Rejected, Unavailable
from audition.submission.conversation import Instance, Prediction

CHAT_PATH = "/v1/chat/completions"
PROBE_SECONDS = 5

# Loading them takes longer than a short reply does.
_certificates = cache(httpx.create_ssl_context)


class BrokenModel(Rejected):
    """The model computes NaN: the fault of whoever submitted it, not of whoever asked."""


class Busy(Unavailable):
    """It holds as many requests as it may: a sign of load, and not of an outage."""


class PredictorInfo(BaseModel):
    name: str
    engine: str
    device: str
    device_count: int
    max_input_tokens: int
    max_output_tokens: int
    best_of: int


class PredictorClient:
    """Holds connections open: use it with `async with`, or call `aclose`."""

    def __init__(
        self, url: str, name: str, *, timeout_seconds: float = 300, max_calls: float = math.inf
    ) -> None:
        self.name, self._calls_left = name, max_calls
        self._connect = partial(
            httpx.AsyncClient,
            base_url=url,
            timeout=httpx.Timeout(timeout_seconds, connect=min(10, timeout_seconds)),
            verify=_certificates(),
            trust_env=False,  # a proxy for the internet cannot reach a service
        )
        self._idle: list[httpx.AsyncClient] = []
        self._label = f"The predictor at {httpx.URL(url).netloc.decode()}"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    async def served_name(self) -> str:
        """The name of the one model that it serves, for a caller who has only the address."""
        with self._explaining():
            return str((await self._call("GET", "/v1/models"))["data"][0]["id"])

    async def describe(self) -> PredictorInfo:
        """Raises `Unavailable` until the model is ready."""
        with self._explaining():
            return PredictorInfo.model_validate(await self._call("GET", f"/v1/models/{self.name}"))

    async def predict(self, instance: Instance) -> Prediction:
        body = {"instances": [instance.model_dump(mode="json", exclude_none=True)]}
        with self._explaining():
            answer = await self._call("POST", f"/v1/models/{self.name}:predict", body)
            return Prediction.model_validate(answer["predictions"][0])

    async def chat(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """An OpenAI chat request in, its completion out. `model` is filled in."""
        with self._explaining():
            return await self._call("POST", CHAT_PATH, {**request, "model": self.name})

    async def stream_chat(self, request: Mapping[str, Any]) -> AsyncIterator[dict[str, Any]]:
        """The chunks of a completion. A stream that breaks off raises; it never just ends."""
        body = {**request, "model": self.name, "stream": True}
        finished = False
        with self._explaining(), self._connection() as http:
            async with http.stream("POST", CHAT_PATH, json=body) as response:
                await self._check(response)
                async for line in response.aiter_lines():
                    if line == "data: [DONE]":
                        finished = True
                    elif line.startswith("data:"):
                        chunk = json.loads(line.removeprefix("data:"))
                        if "error" in chunk:
                            raise self._error(500, _message(chunk))
                        yield chunk
            if not finished:
                raise httpx.ReadError("the stream ended early")

    async def _call(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        with self._connection() as http:
            response = await http.request(method, path, json=body)
        await self._check(response)
        return dict(response.json())

    @contextmanager
    def _connection(self) -> Iterator[httpx.AsyncClient]:
        """One call at a time for each client: httpx's own pool costs the square of its size."""
        if self._calls_left < 1:
            raise Busy(f"{self._label} has too many calls under way.", "Try again soon.")
        http = self._idle.pop() if self._idle else self._connect()
        self._calls_left -= 1
        try:
            yield http
        finally:
            self._calls_left += 1
            self._idle.append(http)

    async def _check(self, response: httpx.Response) -> None:
        if response.is_success:
            return
        await response.aread()
        try:
            message = _message(response.json())
        except (ValueError, LookupError, TypeError):
            message = f"{response.reason_phrase}."
        raise self._error(response.status_code, message)

    def _error(self, status: int, message: str) -> AuditionError:
        if status == 500 and "NaN" in message:
            return BrokenModel(
                "The model computes NaN instead of a reply.",
                "Check that the checkpoint chats in transformers; if so, try `profile: none`.",
            )
        if status in (400, 413, 422):
            return Rejected("The predictor refused the request.", message)
        cause = f"{self._label} answered {status}: {message}"
        if status in (401, 403):
            return Blocked(cause, "Let Audition through whatever stands in front of it.")
        if status == 429:
            return Busy(cause, "Try again soon.")
        if status == 404:
            return Unavailable(cause, "Check the address and the model's name.")
        return Unavailable(cause, "Try again; if it lasts, read the predictor's log.")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except httpx.RequestError as error:
            raise Unavailable(
                f"{self._label} did not answer ({type(error).__name__}).",
                "Check that it is running, and try again.",
            ) from error
        except (ValueError, LookupError, TypeError) as error:
            raise Unavailable(
                f"{self._label} gave an answer that Audition does not understand.",
                "Check that this is the address of an Audition predictor.",
            ) from error


async def answers(url: str, name: str) -> bool:
    """Whether the model is ready at this address, just now."""
    try:
        async with PredictorClient(url, name, timeout_seconds=PROBE_SECONDS) as client:
            await client.describe()
    except AuditionError:
        return False
    return True


def _message(body: Any) -> str:
    """KServe's `error` is the text itself; OpenAI's holds it under `message`."""
    error = body["error"]
    return shorten(str(error["message"] if isinstance(error, dict) else error), 1000)
