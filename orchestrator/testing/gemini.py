"""A simulated Gemini Live server, on a loopback WebSocket or in memory."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import Literal
from urllib.parse import parse_qs, urlsplit

from orchestrator.providers.gemini import KEY_HEADER, Gemini, explain_close
from orchestrator.providers.gemini_codec import CueChannel
from orchestrator.runtime.ports import ConfigError, Socket
from orchestrator.testing.gemini_replies import Reply
from orchestrator.testing.gemini_service import Conversation, ReceivedCue, Service
from orchestrator.testing.gemini_session import BAD_REQUEST, SimulatedSession
from orchestrator.testing.serving import Close, Peer, SimulatedServer

__all__ = ["Conversation", "ReceivedCue", "Reply", "SimulatedGemini"]


class SimulatedGemini(Service, SimulatedServer):
    """Answers cues and spoken turns. A conversation's reply number n speaks `voice(n, ...)`.

    `replies` is a function of the cue's text, or a sequence whose last reply is repeated. `heard`
    holds the transcripts of spoken turns, likewise repeated. A connection is closed at the age of
    `lifetime_ms`, with a `goAway` `go_away_ms` before that unless it is 0.
    """

    def __init__(
        self,
        replies: Sequence[Reply] | Callable[[str], Reply] = (),
        second_cue: Literal["cut", "queue"] = "cut",
        api_key: str | None = None,
        *,
        heard: str | Sequence[str] = "Can you hear me?",
        lifetime_ms: int | None = None,
        go_away_ms: int = 60_000,
    ) -> None:
        if second_cue not in ("cut", "queue"):
            raise ConfigError('second_cue must be "cut" or "queue"')
        Service.__init__(self, replies, second_cue, heard, lifetime_ms, go_away_ms)
        SimulatedServer.__init__(self)
        self._api_key = api_key

    def provider(self, cue_channel: CueChannel = "client_content") -> Gemini:
        """The real provider, connected to this server in memory."""
        return _InMemory(self, cue_channel)

    async def _converse(self, peer: Peer) -> Close:
        if self._has_key(peer):
            return await SimulatedSession(self, peer).run()
        with suppress(peer.closed):
            await peer.recv()  # The SDK reports a close only once it has sent its setup.
        return BAD_REQUEST, "API key not valid."

    def _has_key(self, peer: Peer) -> bool:
        if self._api_key is None or peer.request is None:
            return True
        query = parse_qs(urlsplit(peer.request.path).query)
        return self._api_key in (*peer.request.headers.get_all(KEY_HEADER), *query.get("key", ()))


class _InMemory(Gemini):
    def __init__(self, server: SimulatedGemini, cue_channel: CueChannel) -> None:
        super().__init__(url="ws://simulated.invalid", cue_channel=cue_channel)
        self._server = server

    def connect(self) -> AbstractAsyncContextManager[Socket]:
        return self._server.connect_in_memory(explain_close)
