"""OpenAI's chat and text completions."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from audition.serving.predictor import Predictor, Question
from audition.serving.prompts.conversation import Conversation
from audition.serving.sampler import Delta
from audition.submission.openai import ChatRequest, CompletionRequest
from audition.web import event_stream, while_connected

Json = dict[str, Any]

_STARTED = int(time.time())


def model_card(name: str) -> Json:
    return {"id": name, "object": "model", "created": _STARTED, "owned_by": "audition"}


def routes(predictor: Predictor) -> APIRouter:
    router = APIRouter()

    @router.get("/v1/models")
    async def list_models() -> Json:
        name = predictor.config.name
        return {"object": "list", "data": [model_card(name)], "models": [name]}  # KServe's key

    @router.post("/v1/chat/completions")
    async def chat(body: ChatRequest, request: Request) -> Response:
        return await _Exchange(predictor, body).respond(request)

    @router.post("/v1/completions")
    async def complete(body: CompletionRequest, request: Request) -> Response:
        return await _Exchange(predictor, body).respond(request)

    return router


@dataclass
class _Exchange:
    predictor: Predictor
    body: ChatRequest | CompletionRequest
    id: str = field(default_factory=lambda: uuid4().hex)
    created: int = field(default_factory=lambda: int(time.time()))

    async def respond(self, request: Request) -> Response:
        self.predictor.check_name(self.body.model)
        if self.body.stream:
            return await event_stream(request, self._chunks())
        with self.predictor.holding():
            question = await self._question()
            replies = await while_connected(request, self.predictor.answer(question))
        usage = _usage(question, sum(reply.tokens for reply in replies))
        return JSONResponse(self._document(replies) | usage)

    async def _chunks(self) -> AsyncGenerator[Json]:
        with_usage = self.body.stream_options and self.body.stream_options.include_usage
        with self.predictor.holding():
            question, tokens, begun = await self._question(), 0, set()
            async with aclosing(self.predictor.stream(question)) as deltas:
                async for delta in deltas:
                    chunk = self._document([delta], first=delta.index not in begun)
                    yield chunk | {"usage": None} if with_usage else chunk
                    tokens += delta.tokens
                    begun.add(delta.index)
        if with_usage:
            yield self._document([]) | _usage(question, tokens)

    async def _question(self) -> Question:
        body = self.body
        if isinstance(body, ChatRequest):
            conversation = Conversation.of_messages(body.messages)
            question = await self.predictor.chat(conversation, body.overrides())
        else:
            question = await self.predictor.completion(body.prompt, body.overrides())
        params = question.request.params
        params = params.model_copy(update={"best_of": max(params.best_of, body.n)})
        request = replace(
            question.request, params=params, ignore_eos=body.ignore_eos, seed=body.seed
        )
        return replace(question, request=request, replies=body.n)

    def _document(self, replies: list[Delta], first: bool = True) -> Json:
        kind, prefix = "text_completion", "cmpl"
        if isinstance(self.body, ChatRequest):
            prefix = "chatcmpl"
            kind = "chat.completion.chunk" if self.body.stream else "chat.completion"
        return {
            "id": f"{prefix}-{self.id}",
            "object": kind,
            "created": self.created,
            "model": self.predictor.config.name,
            "choices": [self._choice(reply, first) for reply in replies],
        }

    def _choice(self, reply: Delta, first: bool) -> Json:
        choice = {"index": reply.index, "logprobs": None, "finish_reason": reply.finish_reason}
        if isinstance(self.body, CompletionRequest):
            return choice | {"text": reply.text}
        # Clients join the strings of a stream's deltas, so the role comes once.
        message = ({"role": "assistant"} if first else {}) | {"content": reply.text}
        return choice | {"delta" if self.body.stream else "message": message}


def _usage(question: Question, written: int) -> Json:
    read = len(question.request.prompt)
    counts = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return {"usage": counts}
