"""A simulated Gemini Live server, on a loopback WebSocket or in memory."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal

from orchestrator.errors import ConfigError
from orchestrator.providers.gemini import Gemini
from orchestrator.testing.gemini.replies import Reply
from orchestrator.testing.gemini.service import Service
from orchestrator.testing.gemini.session import BAD_REQUEST, SimulatedSession
from orchestrator.testing.script import HEARD
from orchestrator.testing.servers.websocket import Close, Handshake, Peer, SimulatedServer

__all__ = ["Reply", "SimulatedGemini"]


class SimulatedGemini(Service, SimulatedServer[Gemini]):
    """Answers cues and spoken turns. A conversation's reply number n speaks `voice(n, ...)`.

    `replies` is a function of the cue's text, or a sequence whose last reply is repeated. `heard`
    holds the transcripts of spoken turns, likewise repeated. A connection is closed at the age of
    `lifetime_ms`, with a `goAway` `go_away_ms` before that unless it is 0.
    """

    provider_type = Gemini

    def __init__(
        self,
        replies: Sequence[Reply] | Callable[[str], Reply] = (),
        second_cue: Literal["cut", "queue"] = "cut",
        *,
        heard: str | Sequence[str] = HEARD,
        lifetime_ms: int | None = None,
        go_away_ms: int = 60_000,
        api_key: str | None = None,
    ) -> None:
        if second_cue not in ("cut", "queue"):
            raise ConfigError('second_cue must be "cut" or "queue"')
        Service.__init__(self, replies, second_cue, heard, lifetime_ms, go_away_ms)
        SimulatedServer.__init__(self, api_key)

    async def _converse(self, peer: Peer) -> Close:
        if self._has_key(peer.handshake):
            return await SimulatedSession(self, peer).run()
        with suppress(peer.closed):
            await peer.recv()  # The SDK reports a close only once it has sent its setup.
        return BAD_REQUEST, "API key not valid."

    def _has_key(self, handshake: Handshake) -> bool:
        return super()._has_key(handshake) or self._api_key in handshake.query.get("key", ())

    def _lets_in(self, handshake: Handshake) -> bool:
        """The real service refuses a key by a close frame."""
        return True
