"""What the servers share: uvicorn inside the caller's event loop, and bounds on a request."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import anyio
import uvicorn
from starlette.requests import Request
from starlette.types import ASGIApp

from orchestrator.errors import ConfigError
from turn_events.shield import shielded

MAX_CONNECTIONS = 8000
KEEP_ALIVE_S = 75
CLOSING_S = 2


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise a signal again as it ends, before the log is closed."""
        yield


def listen(host: str, port: int) -> socket.socket:
    """A socket to serve on. Port 0 takes a free one. It raises `ConfigError` if it cannot."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        code = getattr(error, "errno", None) or 0
        cause = os.strerror(code) if code > 0 else "there is no such address"
        raise ConfigError(f"cannot listen on {host}, port {port}: {cause}") from None
    # Connections inherit this. asyncio does not set it on those of a socket made this way.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@asynccontextmanager
async def serve_asgi(app: ASGIApp, listener: socket.socket, **options: Any) -> AsyncIterator[str]:
    """Serve on `listener`, give its URL, and close it at the end. `options` go to uvicorn."""
    host, port = listener.getsockname()[:2]
    options = {"ws": "none", "timeout_graceful_shutdown": CLOSING_S, **options}
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_keep_alive=KEEP_ALIVE_S,
        **options,
    )
    server = _Server(config)
    # Not in a task group: when the caller is cancelled, the server must still stop gracefully.
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        server.should_exit = True
        await shielded(asyncio.wait([serving]))
        serving.result()


class BodyTooLarge(Exception):
    pass


async def read_body(request: Request, max_bytes: int, within_s: float) -> bytes:
    """It raises `BodyTooLarge`, `TimeoutError` or Starlette's `ClientDisconnect`."""
    body = bytearray()
    with anyio.fail_after(within_s):
        async for piece in request.stream():
            body += piece
            if len(body) > max_bytes:
                raise BodyTooLarge
    return bytes(body)
