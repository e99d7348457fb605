"""HTTP for services: pooled connections, bounded bodies, and every failure a `ServiceError`."""

import asyncio
import ssl
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, Self

import anyio
import httpx2

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.providers.lifetimes import Shared, now
from orchestrator.providers.network import (
    BAD_KEY,
    HTTP_FAILURES,
    NO_REDIRECTS,
    proxy_for,
    retry_after_ms,
    tls_context,
)
from orchestrator.providers.network.messages import Cause
from orchestrator.providers.network.secrets import safe_url, scrubber
from orchestrator.runtime.tasks import Supervisor
from turn_events.shield import shielded

MAX_BODY_BYTES = 4 * 2**20
"""The size of one JSON body or server-sent event. A larger one fails the request."""
CONNECT_TIMEOUT_S = 10
SILENCE_TIMEOUT_S = 120
DEAD_S = 2
"""A request that is given up after this long with no headers may have had a dead connection."""
_MAX_ERROR_BYTES = 2**16
_ERROR_BODY_S = 2
_DRAIN_S = 0.05

_TIMEOUT = httpx2.Timeout(SILENCE_TIMEOUT_S, connect=CONNECT_TIMEOUT_S).as_dict()
# Idle connections outlast the pause between two turns, which saves a handshake on each.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=50)
_LOST = (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError)


class _Pool:
    """Connections die together, as when a NAT forgets them, so one dead one retires them all."""

    def __init__(self, url: httpx2.URL) -> None:
        self._url = url
        self._transport = _open_transport(url)
        self._in_flight = Counter[httpx2.AsyncHTTPTransport]()

    @asynccontextmanager
    async def send(self, request: httpx2.Request) -> AsyncIterator[httpx2.Response]:
        transport, began = self._transport, now()
        self._in_flight[transport] += 1
        try:
            try:
                reply = await transport.handle_async_request(request)
            except BaseException as error:
                lost = isinstance(error, _LOST) or now() - began >= DEAD_S
                if lost and transport is self._transport:
                    self._transport = _open_transport(self._url)
                raise
            async with aclosing(reply):
                yield reply
        finally:
            self._in_flight -= Counter([transport])
            if transport is not self._transport and transport not in self._in_flight:
                await shielded(transport.aclose())

    async def close(self) -> None:
        await self._transport.aclose()


class HttpService(Shared):
    """One server's client. Its connections stay open while any session has entered it.

    It uses a bare transport: a full client would share cookies between sessions and log URLs.
    """

    def __init__(self, url: str, key: str | None) -> None:
        self.url = _parse_url(url)
        self.scrub = scrubber(key, url)
        self._headers = {"User-Agent": "turn-orchestrator"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._pool = _Pool(self.url)
        self._tasks = Supervisor()
        self._connecting: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        self._connect_ahead()
        return await super().__aenter__()

    def _connect_ahead(self) -> None:
        """Spare the next request a TLS handshake. Without TLS there is little to gain."""
        if self.url.scheme == "https" and (self._connecting is None or self._connecting.done()):
            self._connecting = self._tasks.spawn(self._ask_for_options())

    async def _ask_for_options(self) -> None:
        """A pool connects only for a request. This one does nothing, and any answer will do."""
        request = self._prepare("OPTIONS", self.url)
        with (
            suppress(ServiceError, httpx2.RequestError, OSError),
            anyio.move_on_after(CONNECT_TIMEOUT_S),
        ):
            async with self._pool.send(request) as reply:
                await read_body(reply, _MAX_ERROR_BYTES)

    async def _close(self) -> None:
        closing, self._tasks, self._connecting = self._tasks, Supervisor(), None
        await closing.stop()
        if not self._users:  # A session may have entered meanwhile.
            await self._pool.close()

    def explain(self, body: bytes) -> str:
        """The cause that the body of an error status gives."""
        return body.decode(errors="replace")

    @asynccontextmanager
    async def request(
        self, method: str, url: httpx2.URL, headers: Mapping[str, str] | None = None, **body: Any
    ) -> AsyncIterator[httpx2.Response]:
        """Send the key and `body`, given as to `httpx2.Request`, and open a 2xx response.

        A `ServiceError` raised inside gains the URL and is scrubbed. Leaving early hangs up.
        """
        request = self._prepare(method, url, headers, **body)
        await super().__aenter__()
        try:
            async with self._pool.send(request) as reply:
                if not reply.is_success:
                    raise await self._refusal(reply)
                yield reply
        except (ServiceError, httpx2.RequestError, OSError) as error:
            known = error if isinstance(error, ServiceError) else ServiceError(*_classify(error))
            raise known.reworded(self.scrub(f"{safe_url(str(url))}: {known}")) from None
        except (asyncio.CancelledError, GeneratorExit):
            self._connect_ahead()  # Hanging up has cost the pool a connection.
            raise
        finally:
            await super().__aexit__()

    def _prepare(
        self, method: str, url: httpx2.URL, headers: Mapping[str, str] | None = None, **body: Any
    ) -> httpx2.Request:
        all_headers = {**self._headers, **(headers or {})}
        request = httpx2.Request(
            method, url, headers=all_headers, extensions={"timeout": _TIMEOUT}, **body
        )
        if url.userinfo:
            request = next(httpx2.BasicAuth(url.username, url.password).auth_flow(request))
        return request

    async def _refusal(self, response: httpx2.Response) -> ServiceError:
        status = response.status_code
        failure = HTTP_FAILURES.get(status, "service")
        if 300 <= status < 400:
            failure, cause = "connection", NO_REDIRECTS
        elif status == 401:  # Such a body often quotes part of the key.
            cause = BAD_KEY
        else:
            cause = response.reason_phrase
            with suppress(ServiceError, httpx2.RequestError), anyio.move_on_after(_ERROR_BODY_S):
                cause = self.explain(await read_body(response, _MAX_ERROR_BYTES)) or cause
        wait_ms = retry_after_ms(response.headers)
        return ServiceError(failure, f"HTTP {status}: {cause}", retry_after_ms=wait_ms)


def media_type(response: httpx2.Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()


async def read_body(response: httpx2.Response, limit: int = MAX_BODY_BYTES) -> bytes:
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        if len(body) > limit:
            raise _too_long(limit)
    return bytes(body)


async def read_documents(response: httpx2.Response) -> AsyncGenerator[bytes]:
    """The data of each server-sent event up to `[DONE]`, or else the whole body.

    httpx2's own parser skips `error:` lines, in which llama.cpp reports a failure. Here one comes
    as `{"error": ...}`.
    """
    if media_type(response) != "text/event-stream":
        yield await read_body(response)
        return
    parser = _EventParser()
    pieces = response.aiter_bytes()
    async for piece in pieces:
        for data in parser.feed(piece):
            yield data
            if data == b"[DONE]":
                await _drain(pieces)
                return
    for data in parser.feed(b"\n\n"):
        yield data


async def _drain(pieces: AsyncIterator[bytes]) -> None:
    """Only a response that was read to its end leaves its connection fit for the next."""
    with suppress(httpx2.RequestError), anyio.move_on_after(_DRAIN_S):
        async for _ in pieces:
            pass


class _EventParser:
    def __init__(self) -> None:
        self._line = bytearray()
        self._data = bytearray()

    def feed(self, piece: bytes) -> list[bytes]:
        whole, newline, rest = piece.rpartition(b"\n")
        events = []
        if newline:
            for line in (self._line + whole).split(b"\n"):
                if line.startswith(b"data:"):
                    self._data += line[5:]
                elif line.startswith(b"error:"):
                    events.append(b'{"error":%b}' % bytes(line[6:]))
                elif self._data and not line.strip():
                    events.append(bytes(self._data.strip()))
                    self._data.clear()
            self._line.clear()
        self._line += rest
        if len(self._line) + len(self._data) > MAX_BODY_BYTES:
            raise _too_long(MAX_BODY_BYTES)
        return [event for event in events if event]


def _too_long(limit: int) -> ServiceError:
    return ServiceError("malformed", f"the server sent over {limit // 1024} KiB in one piece")


def _classify(error: Exception) -> Cause:
    match error:
        case httpx2.ConnectTimeout():
            return "timeout", f"no connection within {CONNECT_TIMEOUT_S} s"
        case httpx2.TimeoutException():
            return "timeout", f"the server was silent for {SILENCE_TIMEOUT_S} s"
        case httpx2.ConnectError():
            return "connection", f"cannot connect ({_root_cause(error)})"
        case httpx2.DecodingError():
            return "malformed", f"the response cannot be decompressed ({error})"
    return "connection", f"the connection was lost ({str(error) or type(error).__name__})"


def _root_cause(error: BaseException) -> str:
    """httpx2 says only that all attempts failed. The system's error says why."""
    while deeper := getattr(error, "exceptions", [error.__cause__ or error.__context__])[0]:
        error = deeper
    return "connection refused" if isinstance(error, ConnectionRefusedError) else str(error)


def _parse_url(url: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        parsed = httpx2.URL(url.strip())
        if parsed.scheme in ("http", "https") and parsed.host and 0 <= (parsed.port or 0) < 2**16:
            return parsed
    raise ConfigError("url must look like http://host:port/path or https://host/path")


def _open_transport(url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
    secure = url.scheme == "https"
    # Plain HTTP gets a context that trusts nothing, which costs nothing to make.
    tls = tls_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    proxy = proxy_for(url.host, url.scheme)
    try:
        return httpx2.AsyncHTTPTransport(verify=tls, limits=_LIMITS, proxy=proxy)
    except (ValueError, ImportError, httpx2.InvalidURL):  # Their messages quote the proxy's URL.
        raise ConfigError(
            "the proxy set in the environment must look like http://host:port"
        ) from None
