"""A FastAPI app with our limits and our errors."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from audition.errors import AuditionError, Problem, Rejected
from audition.submission.validation import MAX_PROBLEMS, explain
from audition.web.errors import error_response
from audition.web.limits import BodyLimit

MAX_BODY_BYTES = 2**20


def create_app(title: str, max_body_bytes: int = MAX_BODY_BYTES, **options: Any) -> FastAPI:
    """An app whose bodies are bounded and whose errors all say their cause and remedy."""
    # FastAPI's documentation pages load their scripts from a third party.
    refusal = {"4XX": {"description": "Refused; `error` says why and what to do."}}
    app = FastAPI(title=title, docs_url=None, redoc_url=None, responses=refusal, **options)  # type: ignore[arg-type]
    app.add_middleware(BodyLimit, max_bytes=max_body_bytes)
    app.exception_handler(AuditionError)(_on_error)
    app.exception_handler(RequestValidationError)(_on_invalid_request)
    app.exception_handler(HTTPException)(_on_http_exception)
    return app


async def _on_error(request: Request, error: AuditionError) -> Response:
    return error_response(request.url.path, error)


async def _on_invalid_request(request: Request, error: RequestValidationError) -> Response:
    if isinstance(error.body, bytes):
        problems = [
            Problem("The body is not marked as JSON.", "Send Content-Type: application/json.")
        ]
    else:
        body = request.scope["route"].body_field
        model = body.field_info.annotation if body else BaseModel
        problems = [
            explain(model, item | {"loc": item["loc"][1:] or item["loc"]})
            for item in error.errors()[:MAX_PROBLEMS]
        ]
    return error_response(request.url.path, Rejected.of(problems))


async def _on_http_exception(request: Request, error: HTTPException) -> Response:
    refusal = Rejected(f"{str(error.detail).rstrip('.')}.", "See openapi.json for the routes.")
    response = error_response(request.url.path, refusal)
    response.status_code = error.status_code
    response.headers.update(error.headers or {})
    return response
