"""What the simulated realtime servers share: listening, connecting in memory, and outages."""

import asyncio
from abc import ABC, abstractmethod
from array import array
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING

from msgspec import Struct

from orchestrator.runtime.ports import ServiceError, Socket
from orchestrator.testing.sockets import MemorySocket

if TYPE_CHECKING:
    from ssl import SSLContext

    from websockets.asyncio.server import ServerConnection
    from websockets.http11 import Request, Response

LOUD_LEVEL = 500
END_OF_SPEECH_MS = 500

_MAX_REASON_BYTES = 123

Close = tuple[int, str]
"""A close frame's code and reason."""
NORMAL_CLOSE: Close = (1000, "")


class Connection(Struct):
    """Times are the loop's, in seconds. `resumed`: it took up an earlier conversation."""

    opened_at: float
    closed_at: float | None = None
    resumed: bool = False


class Peer(Struct, frozen=True):
    """A client. `send` and `recv` raise `closed` once it has gone. In memory it has no request."""

    send: Callable[[str | bytes], Awaitable[None]]
    recv: Callable[[], Awaitable[str | bytes]]
    closed: type[Exception]
    connection: Connection
    request: "Request | None" = None


class SimulatedServer(ABC):
    """`connections` has each accepted connection, and `refused` the time of each refused one."""

    base_path = ""

    def __init__(self) -> None:
        self.connections: list[Connection] = []
        self.refused: list[float] = []
        self._to_refuse = 0
        self._aborts: set[Callable[[], None]] = set()

    def drop(self) -> None:
        """Cut every live connection, with no close frame."""
        for abort in list(self._aborts):
            abort()

    def refuse(self, count: int) -> None:
        """Answer the next `count` attempts to connect with HTTP 503."""
        self._to_refuse = count

    @asynccontextmanager
    async def serve(self, ssl: "SSLContext | None" = None) -> AsyncIterator[str]:
        """Listen on a free loopback port, and give its URL. Any path is served."""
        from websockets.asyncio.server import serve

        from orchestrator.providers.websocket import CLOSE_TIMEOUT_S, MAX_FRAME_BYTES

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
    async def connect_in_memory(
        self, explain_close: Callable[[int, str], ServiceError]
    ) -> AsyncIterator[Socket]:
        if self._refuses():
            raise ServiceError("service", "cannot connect to the simulator: HTTP 503")
        near, far = MemorySocket.pair()
        lost = ServiceError("connection", "the connection was lost, with no close frame (1006)")

        async def answer(connection: Connection) -> None:
            close = 1011, ""
            try:
                close = await self._converse(Peer(far.send, far.recv, ServiceError, connection))
            finally:
                far.close(explain_close(*close))

        def abort() -> None:
            far.close(lost)
            answering.cancel()

        with self._accepted(abort) as connection:
            answering = asyncio.create_task(answer(connection))
            try:
                yield near
            finally:
                near.close()
                await asyncio.wait([answering])
                if not answering.cancelled():
                    answering.result()

    @abstractmethod
    async def _converse(self, peer: Peer) -> Close:
        """Serve one connection until the client goes or it is to be closed."""

    def _screen(self, socket: "ServerConnection", request: "Request") -> "Response | None":
        return socket.respond(503, "The service is unavailable.") if self._refuses() else None

    def _refuses(self) -> bool:
        if self._to_refuse <= 0:
            return False
        self._to_refuse -= 1
        self.refused.append(asyncio.get_running_loop().time())
        return True

    async def _handle(self, socket: "ServerConnection") -> None:
        from websockets.exceptions import ConnectionClosed

        with self._accepted(socket.transport.abort) as connection:
            peer = Peer(socket.send, socket.recv, ConnectionClosed, connection, socket.request)
            code, reason = await self._converse(peer)
        await socket.close(code, reason.encode("ascii", "replace")[:_MAX_REASON_BYTES].decode())

    @contextmanager
    def _accepted(self, abort: Callable[[], None]) -> Iterator[Connection]:
        now = asyncio.get_running_loop().time
        self.connections.append(connection := Connection(now()))
        self._aborts.add(abort)
        try:
            yield connection
        finally:
            self._aborts.discard(abort)
            connection.closed_at = now()


def holds_speech(pcm: bytes) -> bool:
    return any(pcm) and max(map(abs, array("h", pcm[: len(pcm) & ~1])), default=0) >= LOUD_LEVEL


def call_prefix(conversation: int) -> str:
    """Call ids begin with this, so that none comes again after a reconnect."""
    return "call" if conversation == 1 else f"call{conversation}"
