"""OpenAI's chat and model routes, passed on to a submission's service."""

import logging
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, cast

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from audition.arena.roster import CHAMPION, Service
from audition.clients.predictor import BrokenModel, Busy, PredictorClient
from audition.errors import Blocked, Unavailable
from audition.gateway.state import Gateway
from audition.submission.openai import ChatRequest
from audition.web import HttpError, Overloaded, event_stream, while_connected

Json = dict[str, Any]

logger = logging.getLogger(__name__)


class ModelFailed(HttpError, Unavailable):
    status = 502


def routes(gateway: Gateway) -> APIRouter:
    router = APIRouter()

    async def find(model: str) -> Service:
        listing = await gateway.directory.having(lambda listing: listing.roster.knows(model))
        return listing.roster.service(model)

    @router.get("/v1/models")
    async def list_models() -> Json:
        """The submissions that take traffic, and `champion` if there is one."""
        roster = gateway.directory.listing.roster
        names = filter(roster.knows, [CHAMPION, *roster.services])
        return {"object": "list", "data": [_card(name, roster.service(name)) for name in names]}

    @router.get("/v1/models/{model}")
    async def retrieve_model(model: str) -> Json:
        return _card(model, await find(model))

    @router.post("/v1/chat/completions")
    async def chat(body: ChatRequest, request: Request) -> Response:
        """`model` is a submission id or `champion`. The answer names the submission."""
        service = await find(body.model or CHAMPION)
        gateway.metrics.chats.labels(service.id).inc()
        passed_on = body.model_dump(exclude_unset=True)
        if body.stream:
            return await event_stream(request, _chunks(gateway, service, passed_on))
        with _calling(gateway, service) as client:
            return JSONResponse(await while_connected(request, client.chat(passed_on)))

    return router


async def _chunks(gateway: Gateway, service: Service, request: Json) -> AsyncGenerator[Json]:
    with _calling(gateway, service) as client:
        async with aclosing(cast(AsyncGenerator[Json], client.stream_chat(request))) as chunks:
            async for chunk in chunks:
                yield chunk


@contextmanager
def _calling(gateway: Gateway, service: Service) -> Iterator[PredictorClient]:
    """A failure's cause names the cluster's addresses, so it goes to the log and not to the app."""
    try:
        yield gateway.predictors.client(service)
    except Busy:
        raise Overloaded(f"{service.id} is too busy to reply.", "Try again soon.") from None
    except (BrokenModel, Unavailable, Blocked) as error:
        logger.warning("%s failed in a chat: %s", service.id, error)
        raise ModelFailed(
            f"{service.id} failed to reply.", "Try again; if it lasts, read the gateway's log."
        ) from error


def _card(name: str, service: Service) -> Json:
    created = int(service.deployed_at.timestamp())
    return {"id": name, "object": "model", "created": created, "owned_by": "audition"}
