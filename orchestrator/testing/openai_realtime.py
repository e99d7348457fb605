"""A simulated OpenAI Realtime server, on a loopback WebSocket or in memory."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from orchestrator.providers.openai_realtime import OpenAIRealtime
from orchestrator.runtime.ports import ServiceError, Socket
from orchestrator.testing.openai_conversation import Conversation, Item, Reply
from orchestrator.testing.openai_script import Script
from orchestrator.testing.openai_session import SimulatedSession
from orchestrator.testing.sockets import MemorySocket

if TYPE_CHECKING:
    from websockets.asyncio.server import ServerConnection
    from websockets.http11 import Request, Response

__all__ = ["Item", "Reply", "SimulatedRealtime"]


class SimulatedRealtime:
    """Answers each `response.create`. A connection's reply number n speaks `voice(n, ...)`.

    `replies` is a function of the last text in the conversation, or a sequence whose last reply is
    repeated. `heard` holds the transcripts of spoken turns, likewise repeated; `None` is one that
    fails. Each connection adds to `conversations`.
    """

    def __init__(
        self,
        replies: Sequence[Reply] | Callable[[str], Reply] = (),
        *,
        heard: Sequence[str | None] = (),
        api_key: str | None = None,
    ) -> None:
        self._replies = Script(replies, Reply())
        self._heard: Script[None, str | None] = Script(heard, "Can you hear me?")
        self._api_key = api_key
        self.conversations: list[Conversation] = []

    @property
    def conversation(self) -> Conversation:
        """What the server holds for its latest connection."""
        return self.conversations[-1]

    def provider(self) -> OpenAIRealtime:
        """The real provider, connected to this server in memory."""
        return _InMemory(self)

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[str]:
        """Listen on a free loopback port, and give its URL. Any path is served."""
        from websockets.asyncio.server import serve

        from orchestrator.providers.websocket import CLOSE_TIMEOUT_S, MAX_FRAME_BYTES

        async with serve(
            self._handle,
            "127.0.0.1",
            0,
            process_request=self._check_key,
            compression=None,
            ping_interval=None,
            close_timeout=CLOSE_TIMEOUT_S,
            max_size=MAX_FRAME_BYTES,
            backlog=1024,
        ) as server:
            yield f"ws://127.0.0.1:{next(iter(server.sockets)).getsockname()[1]}/v1"

    async def converse(
        self,
        send: Callable[[str], Awaitable[None]],
        recv: Callable[[], Awaitable[str | bytes]],
        closed: type[Exception],
    ) -> None:
        """Serve one connection until `send` or `recv` raises `closed`."""
        self.conversations.append(conversation := Conversation())

        async def write() -> None:
            with suppress(closed):
                while True:
                    await send(await conversation.outbox.get())

        async with asyncio.TaskGroup() as group:
            session = SimulatedSession(conversation, self._replies, self._heard, group)
            writing = group.create_task(write())
            with suppress(closed):
                while True:
                    session.receive(await recv())
            session.close()
            writing.cancel()

    def _check_key(self, socket: "ServerConnection", request: "Request") -> "Response | None":
        keys = request.headers.get_all("Authorization")
        if self._api_key is None or f"Bearer {self._api_key}" in keys:
            return None
        return socket.respond(401, "Incorrect API key provided.")

    async def _handle(self, socket: "ServerConnection") -> None:
        from websockets.exceptions import ConnectionClosed

        await self.converse(socket.send, socket.recv, ConnectionClosed)


class _InMemory(OpenAIRealtime):
    def __init__(self, server: SimulatedRealtime) -> None:
        super().__init__("simulated", url="ws://simulated.invalid")
        self._server = server

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Socket]:
        near, far = MemorySocket.pair()
        serving = asyncio.create_task(self._server.converse(far.send, far.recv, ServiceError))
        serving.add_done_callback(lambda _: far.close())
        try:
            yield near
        finally:
            near.close()
            await serving
