"""The gateway's routes, with its health and metrics."""

from typing import Any

from fastapi import Depends, FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from audition.errors import AuditionError
from audition.gateway import battles, chat
from audition.gateway.errors import on_error
from audition.gateway.metrics import TimeResponses
from audition.gateway.state import Gateway
from audition.registry.database import Registry
from audition.settings import Settings
from audition.web import create_app

_OUTAGE: dict[int | str, dict[str, Any]] = {
    "5XX": {"description": "A model or the registry is not answering. Try again."}
}


def gateway_app(registry: Registry, settings: Settings) -> FastAPI:
    gateway = Gateway(registry, settings)
    app = create_app(
        "Audition gateway", settings.gateway.max_request_bytes, lifespan=gateway.running
    )
    app.add_middleware(TimeResponses, metrics=gateway.metrics)
    app.exception_handler(AuditionError)(on_error)

    admitted = [Depends(gateway.access.admit)]
    for routes in (chat.routes, battles.routes):
        app.include_router(routes(gateway), dependencies=admitted, responses=_OUTAGE)

    @app.get("/health")
    async def health() -> dict[str, bool | int]:
        """Always 200: chat goes on without the registry, and a restart then would end it."""
        directory = gateway.directory
        models = len(directory.listing.roster.services)
        return {"ready": True, "registry": directory.registry_up, "models": models}

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        return Response(generate_latest(gateway.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app
