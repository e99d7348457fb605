"""A simulated OpenAI Realtime server, on a loopback WebSocket or in memory."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from orchestrator.providers.openai.realtime import OpenAIRealtime
from orchestrator.testing.openai_realtime.conversation import Conversation, Reply
from orchestrator.testing.openai_realtime.session import SimulatedSession
from orchestrator.testing.script import HEARD, Script, transcript
from orchestrator.testing.servers.websocket import NORMAL_CLOSE, Close, Peer, SimulatedServer

__all__ = ["Reply", "SimulatedRealtime"]


class SimulatedRealtime(SimulatedServer[OpenAIRealtime]):
    """Answers each `response.create`. A connection's reply number n speaks `voice(n, ...)`.

    `replies` is a function of the last text in the conversation, or a sequence whose last reply is
    repeated. `heard` holds the transcripts of spoken turns, likewise repeated; `None` is one that
    fails. Each connection adds to `conversations`.
    """

    provider_type = OpenAIRealtime
    provider_defaults = {"model": "simulated"}  # noqa: RUF012
    base_path = "/v1"

    def __init__(
        self,
        replies: Sequence[Reply] | Callable[[str], Reply] = (),
        *,
        heard: str | Sequence[str | None] = HEARD,
        api_key: str | None = None,
    ) -> None:
        super().__init__(api_key)
        self._replies = Script(replies, Reply())
        self.heard = heard
        self.conversations: list[Conversation] = []

    @property
    def conversation(self) -> Conversation:
        """What the server holds for its latest connection."""
        return self.conversations[-1]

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
