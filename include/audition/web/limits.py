"""Bounds on what a request may bring."""

from fastapi import Request
from pydantic_core import from_json
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from audition.errors import AuditionError, Rejected
from audition.web.errors import TooLarge, error_response

MAX_HEAD_BYTES = 2**16


class HeadLimit(HttpToolsProtocol):
    """Hangs up on a request line or headers that do not end, all of which uvicorn would keep."""

    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over {MAX_HEAD_BYTES:,} bytes. Send less.")

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)


class BodyLimit:
    """Refuses a body that is too large, or JSON that is malformed or nested over 200 deep."""

    def __init__(self, app: ASGIApp, max_bytes: int) -> None:
        self._app, self._max_bytes = app, max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            body = await self._read(Request(scope, receive))
            _check_json(Headers(scope=scope), body)
        except ClientDisconnect:
            return None
        except AuditionError as error:
            return await error_response(scope["path"], error)(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)

    async def _read(self, request: Request) -> bytes:
        self._check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            self._check_size(len(body))
        return bytes(body).removeprefix(b"\xef\xbb\xbf")

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise TooLarge(
                f"The request is larger than the limit of {self._max_bytes:,} bytes.", "Send less."
            )


def _check_json(headers: Headers, body: bytes) -> None:
    # Unlike `json`, this parser bounds nesting and refuses half of a surrogate pair.
    if body and "json" in headers.get("content-type", "").lower():
        try:
            from_json(body, allow_inf_nan=False)
        except ValueError as error:
            raise Rejected(f"The body is not valid JSON: {error}.", "Send UTF-8 JSON.") from None
