"""A simulated OpenAI Realtime server, on a loopback WebSocket or in memory."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import TYPE_CHECKING

from orchestrator.providers.openai_realtime import OpenAIRealtime, explain_close
from orchestrator.runtime.ports import Socket
from orchestrator.testing.openai_conversation import Conversation, Item, Reply
from orchestrator.testing.openai_session import SimulatedSession
from orchestrator.testing.script import Script, transcript
from orchestrator.testing.serving import NORMAL_CLOSE, Close, Peer, SimulatedServer

if TYPE_CHECKING:
    from websockets.asyncio.server import ServerConnection
    from websockets.http11 import Request, Response

__all__ = ["Item", "Reply", "SimulatedRealtime"]


class SimulatedRealtime(SimulatedServer):
    """Answers each `response.create`. A connection's reply number n speaks `voice(n, ...)`.

    `replies` is a function of the last text in the conversation, or a sequence whose last reply is
    repeated. `heard` holds the transcripts of spoken turns, likewise repeated; `None` is one that
    fails. Each connection adds to `conversations`.
    """

    base_path = "/v1"

    def __init__(
        self,
        replies: Sequence[Reply] | Callable[[str], Reply] = (),
        *,
        heard: str | Sequence[str | None] = (),
        api_key: str | None = None,
    ) -> None:
        super().__init__()
        self._replies = Script(replies, Reply())
        self._api_key = api_key
        self.heard = heard
        self.conversations: list[Conversation] = []

    @property
    def conversation(self) -> Conversation:
        """What the server holds for its latest connection."""
        return self.conversations[-1]

    def provider(self) -> OpenAIRealtime:
        """The real provider, connected to this server in memory."""
        return _InMemory(self)

    async def _converse(self, peer: Peer) -> Close:
        self.conversations.append(conversation := Conversation(len(self.conversations) + 1))

        async def write() -> None:
            with suppress(peer.closed):
                while True:
                    await peer.send(await conversation.outbox.get())

        async with asyncio.TaskGroup() as group:
            session = SimulatedSession(
                conversation, self._replies, lambda number: transcript(self.heard, number), group
            )
            writing = group.create_task(write())
            with suppress(peer.closed):
                while True:
                    session.receive(await peer.recv())
            session.close()
            writing.cancel()
        return NORMAL_CLOSE

    def _screen(self, socket: "ServerConnection", request: "Request") -> "Response | None":
        keys = request.headers.get_all("Authorization")
        if self._api_key is None or f"Bearer {self._api_key}" in keys:
            return super()._screen(socket, request)
        return socket.respond(401, "Incorrect API key provided.")


class _InMemory(OpenAIRealtime):
    def __init__(self, server: SimulatedRealtime) -> None:
        super().__init__("simulated", url="ws://simulated.invalid")
        self._server = server

    def connect(self) -> AbstractAsyncContextManager[Socket]:
        return self._server.connect_in_memory(explain_close)
