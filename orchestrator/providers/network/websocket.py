"""A WebSocket connection whose every failure is a readable `ServiceError`."""

import logging
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from socket import gaierror
from typing import Literal
from urllib.request import getproxies

import anyio
from websockets import exceptions
from websockets.asyncio.client import ClientConnection, connect
from websockets.frames import CloseCode
from websockets.uri import WebSocketURI, parse_uri

from orchestrator.errors import ServiceError
from orchestrator.providers.network import (
    BAD_KEY,
    NO_REDIRECTS,
    is_loopback,
    proxy_for,
    retry_after_ms,
    tls_context,
)
from orchestrator.providers.network.messages import Cause
from orchestrator.providers.network.secrets import Scrub, safe_url
from orchestrator.runtime.ports import Socket
from turn_events.shield import shielded

MAX_FRAME_BYTES = 16 * 2**20
"""The size of one WebSocket frame from a service."""
OPEN_TIMEOUT_S = 10
SEND_TIMEOUT_S = 20
CLOSE_TIMEOUT_S = 0.5
LOST = "the connection was lost, with no close frame (1006)"
_WRITE_BUFFER_BYTES = 2**16

_STATUSES: dict[int, Cause] = {
    401: ("auth", BAD_KEY),
    402: ("service", "the account has no credit left"),
    403: ("auth", "the API key is wrong or may not use this service"),
    404: ("service", "check the URL's path and the model's name"),
    429: ("service", "a rate limit or quota was reached"),
}

# At DEBUG, the library would log the key's header and every frame.
_logger = logging.getLogger(__name__)
_logger.setLevel(logging.INFO)

ExplainClose = Callable[[int, str], ServiceError]


@asynccontextmanager
async def open_websocket(
    url: str, headers: Mapping[str, str], *, scrub: Scrub, explain_close: ExplainClose
) -> AsyncIterator[Socket]:
    """Connect to `url`. `explain_close` is given the code and reason of the server's close frame.

    Leaving, by cancellation too, takes at most `CLOSE_TIMEOUT_S`.
    """
    try:
        connection = await _open(url, headers)
    except (OSError, ValueError, ImportError, exceptions.WebSocketException) as error:
        if isinstance(error, exceptions.InvalidStatus):
            answer = error.response
            fields = {name.lower(): value for name, value in answer.headers.raw_items()}
            known = refusal(answer.status_code, fields, bytes(answer.body or b""))
        else:
            known = ServiceError(*_why_not_open(error))
        raise known.reworded(scrub(f"cannot connect to {safe_url(url)}: {known}")) from None
    try:
        yield _WebSocket(connection, scrub, explain_close)
    finally:
        await shielded(_close(connection))


class _ConnectOnce(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Follow no redirect: the key's header would go along."""
        return exc


async def _open(url: str, headers: Mapping[str, str]) -> ClientConnection:
    target = parse_uri(url)
    return await _ConnectOnce(
        url,
        additional_headers=headers,
        compression=None,
        max_size=MAX_FRAME_BYTES,
        write_limit=_WRITE_BUFFER_BYTES,
        open_timeout=OPEN_TIMEOUT_S,
        close_timeout=CLOSE_TIMEOUT_S,
        proxy=_proxy(target),
        ssl=tls_context() if target.secure else None,
        logger=_logger,
    )


def _proxy(target: WebSocketURI) -> str | Literal[True] | None:
    """True leaves it to the library, which reads every variable but `ALL_PROXY`."""
    own = {"socks", "https", *(("wss",) if target.secure else ("ws", "http"))}
    if own & getproxies().keys() and not is_loopback(target.host):
        return True
    return proxy_for(target.host)


async def _close(connection: ClientConnection) -> None:
    with anyio.move_on_after(CLOSE_TIMEOUT_S):
        await connection.close()
    connection.transport.abort()
    await connection.wait_closed()


def _why_not_open(error: Exception) -> Cause:
    match error:
        case TimeoutError():
            return "timeout", f"no answer within {OPEN_TIMEOUT_S} s"
        case ConnectionRefusedError():
            cause = "the connection was refused; is the server running?"
        case gaierror():
            cause = "the host name was not found"
        case ssl.SSLCertVerificationError():
            cause = f"its TLS certificate is not trusted ({error.verify_message})"
        case ssl.SSLError():
            cause = f"TLS failed ({error.reason}); a server without TLS needs ws://"
        case exceptions.InvalidProxy():  # Its own message quotes the proxy's password.
            cause = f"the proxy set in the environment is not valid ({error.msg})"
        case exceptions.InvalidURI() | ValueError():
            cause = "the URL must look like ws://host:port/path or wss://host/path"
        case exceptions.InvalidMessage():
            cause = "the server did not answer as a WebSocket server; one with TLS needs wss://"
        case _:
            cause = str(error) or "the server dropped the connection"
    return "connection", cause


def refusal(status: int, headers: Mapping[str, str], body: bytes) -> ServiceError:
    """A handshake's HTTP error, not yet scrubbed. The names of `headers` are in lower case."""
    if 300 <= status < 400:
        return ServiceError("connection", f"HTTP {status}: {NO_REDIRECTS}")
    failure, cause = _STATUSES.get(status, ("service", "the server did not open a WebSocket"))
    said = headers.get("dg-error") or body.decode(errors="replace").strip()  # Deepgram's header.
    if said and failure != "auth":  # A refusal of a key often quotes part of it.
        cause = f"{cause} ({said})"
    return ServiceError(failure, f"HTTP {status}: {cause}", retry_after_ms=retry_after_ms(headers))


class _WebSocket:
    def __init__(self, connection: ClientConnection, scrub: Scrub, explain: ExplainClose) -> None:
        self._connection = connection
        self._scrub = scrub
        self._explain = explain

    async def send(self, frame: str | bytes, /) -> None:
        connection = self._connection
        try:
            # Only a send that may fill the buffer can wait, so most frames need no timer.
            if connection.transport.get_write_buffer_size() + 8 * len(frame) < _WRITE_BUFFER_BYTES:
                await connection.send(frame)
            else:
                with anyio.fail_after(SEND_TIMEOUT_S):
                    await connection.send(frame)
        except exceptions.ConnectionClosed as closed:
            raise self._why_closed(closed) from None
        except TimeoutError:
            connection.transport.abort()
            detail = f"the server did not take a frame within {SEND_TIMEOUT_S} s"
            raise ServiceError("timeout", detail) from None

    async def recv(self) -> str | bytes:
        try:
            return await self._connection.recv()
        except exceptions.ConnectionClosed as closed:
            raise self._why_closed(closed) from None

    def _why_closed(self, closed: exceptions.ConnectionClosed) -> ServiceError:
        if closed.rcvd and closed.rcvd_then_sent is not False:
            error = self._explain(int(closed.rcvd.code), self._scrub(closed.rcvd.reason))
            return ServiceError(error.failure, self._scrub(str(error)))
        match closed.sent and closed.sent.code:
            case CloseCode.MESSAGE_TOO_BIG:
                limit = MAX_FRAME_BYTES // 2**20
                return ServiceError("malformed", f"the server sent a frame of over {limit} MiB")
            case CloseCode.PROTOCOL_ERROR | CloseCode.INVALID_DATA:
                return ServiceError("malformed", "the server broke the WebSocket protocol")
            case CloseCode.INTERNAL_ERROR:
                return ServiceError("timeout", "the server stopped answering pings")
            case CloseCode.NORMAL_CLOSURE:
                return ServiceError("connection", "the connection was closed")
        return ServiceError("connection", LOST)
