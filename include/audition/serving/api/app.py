"""The predictor's routes, with its health and metrics."""

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from audition.errors import Unavailable
from audition.serving.api import kserve, openai
from audition.serving.metrics import Metrics
from audition.serving.predictor import Predictor
from audition.web import create_app


def predictor_app(predictor: Predictor, device: str) -> FastAPI:
    app = create_app("Audition predictor")
    app.add_middleware(_CountResponses, metrics=predictor.metrics)
    app.include_router(kserve.routes(predictor))
    app.include_router(openai.routes(predictor))

    @app.get("/")
    @app.get("/health")
    async def health() -> dict[str, object]:
        if not await predictor.sampler.is_alive():
            raise Unavailable("The engine has stopped.", "Restart the service.")
        return {"status": "alive", "ready": True}

    @app.get("/v1/models/{name}")
    async def describe(name: str) -> dict[str, object]:
        """KServe's readiness check, which is also OpenAI's way to retrieve a model."""
        predictor.check_name(name)
        shown = {"max_input_tokens", "max_output_tokens", "best_of"}
        return {
            "name": name,
            "ready": (await health())["ready"],
            "engine": predictor.config.engine,
            "device": device,
            "device_count": predictor.config.device_count,
            **predictor.config.generation_params.model_dump(include=shown),
            **openai.model_card(name),
        }

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        return Response(generate_latest(predictor.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


class _CountResponses:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._responses = app, metrics.responses

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["method"] == "POST":
                self._responses.labels(message["status"]).inc()
            await send(message)

        await self._app(scope, receive, counting)
