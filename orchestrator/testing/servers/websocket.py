"""What the simulated WebSocket servers share: listening, connecting in memory, and outages."""

import asyncio
from abc import ABC, abstractmethod
from array import array
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from ssl import SSLContext
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qs, urlsplit

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from orchestrator.errors import ServiceError
from orchestrator.providers.network.messages import Json
from orchestrator.providers.network.secrets import Scrub
from orchestrator.providers.network.settings import Query
from orchestrator.providers.network.websocket import (
    CLOSE_TIMEOUT_S,
    LOST,
    MAX_FRAME_BYTES,
    ExplainClose,
    refusal,
)
from orchestrator.providers.network.websocket_service import WebSocketService
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.ports import Socket
from turn_events.shield import shielded

P = TypeVar("P", bound=WebSocketService)

LOUD_LEVEL = 500
END_OF_SPEECH_MS = 500

_MAX_REASON_BYTES = 123
_REFUSED = "The simulator refused."

Close = tuple[int, str]
"""A close frame's code and reason."""
NORMAL_CLOSE: Close = (1000, "")


class Connection(Struct):
    """Times are the loop's, in seconds. `resumed`: it took up an earlier conversation."""

    opened_at: float
    closed_at: float | None = None
    resumed: bool = False
    hung: bool = False


class Handshake(Struct, frozen=True):
    """What a client asked for. The names of its headers are in lower case."""

    headers: dict[str, str]
    query: Query


class _Refusal(Struct, frozen=True):
    status: int
    body: str = _REFUSED
    headers: dict[str, str] = {}


class Peer(Struct, frozen=True):
    """A client. Once it has gone, `recv` raises `closed` and what is sent is lost."""

    socket: Socket
    closed: type[Exception]
    connection: Connection
    handshake: Handshake
    tasks: TaskGroup
    """For work that ends with the connection."""

    async def send(self, frame: str | bytes) -> None:
        if not self.connection.hung:
            with suppress(self.closed):
                await self.socket.send(frame)

    async def recv(self) -> str | bytes:
        return await self.socket.recv()


class MemorySocket:
    """One end of a connection. It satisfies the `Socket` port."""

    def __init__(self) -> None:
        # An anyio stream would pass the turn to other tasks at each frame, which a socket with
        # frames waiting does not.
        self._inbox: asyncio.Queue[str | bytes | ServiceError] = asyncio.Queue()
        self._closed: ServiceError | None = None
        self._peer = self

    @classmethod
    def pair(cls) -> tuple["MemorySocket", "MemorySocket"]:
        near, far = cls(), cls()
        near._peer, far._peer = far, near
        return near, far

    async def send(self, frame: str | bytes, /) -> None:
        if self._closed:
            raise self._closed
        self._peer._inbox.put_nowait(frame)

    async def recv(self) -> str | bytes:
        frame = await self._inbox.get()
        if isinstance(frame, ServiceError):
            self._inbox.put_nowait(frame)
            raise frame
        return frame

    def close(self, error: ServiceError | None = None) -> None:
        """Close both ends. Each raises `error` once it has read what was sent before."""
        error = error or ServiceError("connection", "the connection was closed")
        for end in (self, self._peer):
            end._closed = error
            end._inbox.put_nowait(error)


class SimulatedServer(ABC, Generic[P]):
    """A simulated WebSocket service. If it is given an `api_key`, it refuses any other."""

    provider_type: type[P]
    provider_defaults: Mapping[str, str] = {}
    base_path = ""

    def __init__(self, api_key: str | None) -> None:
        self.connections: list[Connection] = []
        """Each accepted connection: its `opened_at`, `closed_at`, and whether it `resumed`."""
        self.refused: list[float] = []
        """The time of each attempt that `refuse` turned away."""
        self._api_key = api_key
        self._to_refuse = 0
        self._refuse_with = _Refusal(503)
        self._aborts: dict[Callable[[], None], None] = {}  # In order, so that a call repeats.

    def provider(self, **settings: Any) -> P:
        """The real provider with these settings, connected to this server in memory."""
        ours: Json = {"url": "ws://simulated.invalid", "api_key": self._api_key}
        provider = self.provider_type(**{**ours, **self.provider_defaults, **settings})
        provider.open_socket = self._open_in_memory
        return provider

    def drop(self) -> None:
        """Cut every open connection, with no close frame."""
        for abort in list(self._aborts):
            abort()

    def hang(self) -> None:
        """Send nothing more on the connections that are open now, and leave them open."""
        for connection in self.connections:
            connection.hung |= connection.closed_at is None

    def refuse(
        self, count: int, status: int = 503, error: str = _REFUSED, retry_after_s: int | None = None
    ) -> None:
        """Answer the next `count` attempts to connect with this HTTP status and body."""
        headers = {} if retry_after_s is None else {"retry-after": str(retry_after_s)}
        self._to_refuse, self._refuse_with = count, _Refusal(status, error, headers)

    @asynccontextmanager
    async def serve(self, ssl: SSLContext | None = None) -> AsyncIterator[str]:
        """Listen on a free loopback port, with TLS if `ssl` is given, and give its URL.

        Any path is served. Leaving closes the port and every connection.
        """
        async with serve(
            self._handle,
            "127.0.0.1",
            0,
            ssl=ssl,
            process_request=self._screen,
            compression=None,
            ping_interval=None,
            close_timeout=CLOSE_TIMEOUT_S,
            max_size=MAX_FRAME_BYTES,
            backlog=1024,
        ) as server:
            port = next(iter(server.sockets)).getsockname()[1]
            yield f"{'wss' if ssl else 'ws'}://127.0.0.1:{port}{self.base_path}"

    @asynccontextmanager
    async def _open_in_memory(
        self, url: str, headers: Mapping[str, str], *, scrub: Scrub, explain_close: ExplainClose
    ) -> AsyncIterator[Socket]:
        handshake = _handshake(url, headers.items())
        if refused := self._refusal(handshake):
            error = refusal(refused.status, refused.headers, refused.body.encode())
            raise error.reworded(scrub(f"cannot connect to the simulator: {error}"))
        near, far = MemorySocket.pair()

        async def answer(connection: Connection) -> None:
            code, reason = 1011, ""
            try:
                code, reason = await self._attend(far, ServiceError, connection, handshake)
            finally:
                far.close(explain_close(code, scrub(reason)))

        def abort() -> None:
            far.close(ServiceError("connection", LOST))
            answering.cancel()

        with self._accepted(abort) as connection:
            # Not a task group: a provider may connect inside a generator, and yield meanwhile.
            answering = asyncio.create_task(answer(connection))
            try:
                yield near
            finally:
                near.close()
                await shielded(asyncio.wait([answering]))
                if not answering.cancelled():
                    answering.result()

    async def _attend(
        self, socket: Socket, closed: type[Exception], connection: Connection, handshake: Handshake
    ) -> Close:
        close = NORMAL_CLOSE
        async with task_group() as tasks:
            with suppress(closed):
                close = await self._converse(Peer(socket, closed, connection, handshake, tasks))
            tasks.cancel_scope.cancel()
        return close

    @abstractmethod
    async def _converse(self, peer: Peer) -> Close:
        """Serve one connection until it is to be closed, or `peer.recv` raises."""

    def _has_key(self, handshake: Handshake) -> bool:
        kind = self.provider_type
        sent = handshake.headers.get(kind.key_header.lower())
        return not self._api_key or sent == kind.key_prefix + self._api_key

    def _lets_in(self, handshake: Handshake) -> bool:
        return self._has_key(handshake)

    def _refusal(self, handshake: Handshake) -> _Refusal | None:
        """The HTTP answer with which an attempt to connect fails, if it does."""
        if not self._lets_in(handshake):
            return _Refusal(401)
        if self._to_refuse <= 0:
            return None
        self._to_refuse -= 1
        self.refused.append(anyio.current_time())
        return self._refuse_with

    def _screen(self, socket: ServerConnection, request: Request) -> Response | None:
        if not (refused := self._refusal(_handshake(request.path, request.headers.raw_items()))):
            return None
        response = socket.respond(refused.status, refused.body)
        response.headers.update(refused.headers)
        return response

    async def _handle(self, socket: ServerConnection) -> None:
        assert socket.request
        handshake = _handshake(socket.request.path, socket.request.headers.raw_items())
        with self._accepted(socket.transport.abort) as connection:
            code, reason = await self._attend(socket, ConnectionClosed, connection, handshake)
        await socket.close(code, reason.encode("ascii", "replace")[:_MAX_REASON_BYTES].decode())

    @contextmanager
    def _accepted(self, abort: Callable[[], None]) -> Iterator[Connection]:
        self.connections.append(connection := Connection(anyio.current_time()))
        self._aborts[abort] = None
        try:
            yield connection
        finally:
            del self._aborts[abort]
            connection.closed_at = anyio.current_time()


def _handshake(url: str, headers: Iterable[tuple[str, str]]) -> Handshake:
    lowered = {name.lower(): value for name, value in headers}
    return Handshake(lowered, parse_qs(urlsplit(url).query))


def holds_speech(pcm: bytes) -> bool:
    if pcm == bytes(len(pcm)):
        return False
    return any(abs(sample) >= LOUD_LEVEL for sample in array("h", pcm[: len(pcm) & ~1]))


def call_prefix(conversation: int) -> str:
    """Call ids begin with this, so that none comes again after a reconnect."""
    return "call" if conversation == 1 else f"call{conversation}"
