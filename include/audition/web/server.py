"""Running an app until it is told to stop."""

import logging
import signal
import socket

import uvicorn
from fastapi import FastAPI

from audition.errors import Unavailable
from audition.web.limits import HeadLimit

log = logging.getLogger(__name__)


def bind(host: str, port: int) -> socket.socket:
    """Bound early, to fail early. It refuses connections until `run_server`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise Unavailable(
            f"Cannot listen on port {port} of {host}: {error.strerror}.", "Choose another port."
        ) from None
    return listener


async def run_server(app: FastAPI, listener: socket.socket, drain_seconds: int) -> None:
    """Returns after SIGTERM or SIGINT, once the requests under way have been answered."""
    options = uvicorn.Config(
        app,
        log_level="warning",
        http=HeadLimit,
        ws="none",
        timeout_keep_alive=75,  # longer than clients keep theirs, so that they close first
        timeout_graceful_shutdown=drain_seconds,
    )
    server = uvicorn.Server(options)
    # uvicorn raises the signal again once it has drained, for whichever handler was there before.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    listener.listen()
    log.info("%s is at http://%s:%d", app.title, *listener.getsockname()[:2])
    await server.serve([listener])
