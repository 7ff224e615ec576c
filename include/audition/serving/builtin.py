"""The built-in engine behind the sampler's interface: tokens in its thread, text in the loop."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable

from audition.errors import AuditionError, Rejected
from audition.serving.engine.generation import Generation, NotANumber
from audition.serving.engine.sampling import Sampling
from audition.serving.engine.scheduler import Scheduler
from audition.serving.prompts.reply import Reply
from audition.serving.prompts.tokenizer import Tokenizer
from audition.serving.sampler import Delta, ModelFailed, SampleRequest

log = logging.getLogger(__name__)


class BuiltinSampler:
    def __init__(self, scheduler: Scheduler, tokenizer: Tokenizer, context_tokens: int) -> None:
        self.context_tokens = context_tokens
        self._scheduler, self._tokenizer = scheduler, tokenizer

    async def sample(self, request: SampleRequest, *, stream: bool) -> AsyncGenerator[Delta]:
        loop, params = asyncio.get_running_loop(), request.params
        events: asyncio.Queue[Delta | Exception] = asyncio.Queue()
        writer = _Writer(
            request,
            self._tokenizer,
            stream,
            lambda e: loop.call_soon_threadsafe(events.put_nowait, e),
        )
        sampling = Sampling(**params.model_dump(include=set(Sampling._fields)))
        generation = Generation(
            request.prompt,
            params.best_of,
            params.max_output_tokens,
            sampling,
            writer,
            request.seed,
            request.with_likelihood,
        )
        if not self._scheduler.can_hold(generation):
            raise Rejected(
                "This request needs more memory than the service has for all its requests.",
                "Ask for fewer candidates or fewer tokens.",
            )
        self._scheduler.submit(generation)
        try:
            unfinished = params.best_of
            while unfinished:
                if isinstance(event := await events.get(), Exception):
                    raise _explain(event)
                unfinished -= event.finish_reason is not None
                yield event
        finally:
            generation.abandoned = True

    async def is_alive(self) -> bool:
        return self._scheduler.is_alive()

    async def close(self) -> None:
        await asyncio.to_thread(self._scheduler.stop)


class _Writer:
    """Runs in the engine's thread, so that a candidate leaves the batch at its stop word."""

    def __init__(
        self,
        request: SampleRequest,
        tokenizer: Tokenizer,
        stream: bool,
        send: Callable[[Delta | Exception], object],
    ) -> None:
        params = request.params
        self._stream, self._send = stream, send
        self._end_ids = frozenset() if request.ignore_eos else tokenizer.end_ids
        self._replies = [Reply(tokenizer, params.stopping_words) for _ in range(params.best_of)]
        self._unsent = [Delta(index) for index in range(params.best_of)]

    def on_token(self, index: int, token: int, log_probability: float, last: bool) -> bool:
        reply, unsent, ended = self._replies[index], self._unsent[index], token in self._end_ids
        unsent.text += "" if ended else reply.add(token)
        unsent.tokens += 1
        unsent.log_likelihood += log_probability
        if over := ended or reply.stopped or last:
            unsent.finish_reason = "stop" if ended or reply.stopped else "length"
            unsent.text += reply.finish()
        if over or (self._stream and unsent.text):
            self._unsent[index] = Delta(index)
            self._send(unsent)
        return not over

    def on_error(self, error: Exception) -> None:
        self._send(error)


def _explain(error: Exception) -> AuditionError:
    if isinstance(error, NotANumber):
        return ModelFailed(
            "The model's logits are NaN or infinite.",
            "Check its weights, and that it was not cast to float16; or try another profile.",
        )
    log.error("The engine failed.", exc_info=error)
    return ModelFailed(
        f"The engine met an unexpected {type(error).__name__}.",
        "The service's log has the details.",
    )
