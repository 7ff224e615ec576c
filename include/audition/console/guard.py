"""What keeps other sites, and text that users wrote, from acting with a visitor's login."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from audition.errors import Rejected
from audition.web import HttpError, error_response

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'self'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Forbidden(HttpError, Rejected):
    status = 403


class BrowserGuard:
    """Refuses changes that another origin asks for, and lets a page run only our own scripts."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in RESPONSE_HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        app = self._app
        is_change = scope["type"] == "http" and scope["method"] not in SAFE_METHODS
        if is_change and _is_foreign(Headers(scope=scope)):
            refusal = Forbidden("Another site asked for this change.", "Make it in the console.")
            app = error_response(scope["path"], refusal)
        await app(scope, receive, send_with_headers)


def _is_foreign(headers: Headers) -> bool:
    """A page can forge neither header, and a caller that sends neither is not a browser.

    Airflow's SameSite cookie is not enough: it goes to sibling domains, and to other ports of the
    same host. Nor does a bearer token prove intent, since a login proxy may have added it.
    """
    if site := headers.get("sec-fetch-site"):  # sent only over HTTPS and to loopback
        return site != "same-origin"
    return "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host")
