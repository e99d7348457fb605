"""A simulated Cartesia server, on a loopback WebSocket or in memory."""

from collections.abc import Callable, Sequence

import anyio
import msgspec
from msgspec import Struct

from orchestrator.providers.cartesia import Cartesia
from orchestrator.providers.network.messages import UNREADABLE, Json, to_json
from orchestrator.testing.script import Script, check_timing, tokens
from orchestrator.testing.servers.websocket import Close, Peer, SimulatedServer
from orchestrator.testing.voice import voice

__all__ = ["SimulatedCartesia", "Speech"]


class Speech(Struct, frozen=True, kw_only=True):
    """How one context is spoken. A negative time or a `speed` of 0 raises `ConfigError`."""

    first_ms: int = 100
    word_ms: int = 300
    speed: float = 5.0
    """How much faster than real time the audio is delivered."""
    error: str = ""
    """Fail with this message instead."""

    def __post_init__(self) -> None:
        check_timing(self, "speed")


class _Format(Struct):
    sample_rate: int


class _Input(Struct):
    context_id: str
    transcript: str = ""
    more: bool = msgspec.field(default=False, name="continue")
    cancel: bool = False
    add_timestamps: bool = False
    output_format: _Format | None = None


class SimulatedCartesia(SimulatedServer[Cartesia]):
    """Speaks a context once its text is complete. Context number n speaks `voice(n, ...)`.

    `speech` is a function of the text, or a sequence whose last entry is repeated. As on the real
    service, a cancel stops only a context whose audio has not begun. Frames are kept in `received`.
    A context beyond `max_contexts` at once gets the status 429, and is counted in `over_limit`.
    """

    provider_type = Cartesia
    provider_defaults = {"voice": "simulated"}  # noqa: RUF012

    def __init__(
        self,
        speech: Sequence[Speech] | Callable[[str], Speech] = (),
        *,
        max_contexts: int | None = None,
        api_key: str | None = None,
    ) -> None:
        super().__init__(api_key)
        self._script = Script(speech, Speech())
        self._contexts = self._active = 0
        self.max_contexts = max_contexts
        self.over_limit = 0
        self.received: list[Json] = []

    async def _converse(self, peer: Peer) -> Close:
        texts: dict[str, str] = {}
        cancelled: set[str] = set()
        while True:
            try:
                self.received.append(msgspec.json.decode(await peer.recv(), type=Json))
                request = msgspec.convert(self.received[-1], _Input)
            except UNREADABLE as error:
                await peer.send(to_json(_error(str(error))))
                continue
            name = request.context_id
            texts[name] = texts.get(name, "") + request.transcript
            if request.cancel:
                cancelled.add(name)
            elif not request.more:
                request.transcript = texts.pop(name)
                peer.tasks.start_soon(self._admit, peer, request, cancelled)

    async def _admit(self, peer: Peer, request: _Input, cancelled: set[str]) -> None:
        if self.max_contexts is not None and self._active >= self.max_contexts:
            self.over_limit += 1
            error = _error("Too many contexts are active.", 429)
            await peer.send(to_json(error | {"context_id": request.context_id}))
            return
        self._active += 1
        try:
            await self._speak(peer, request, cancelled)
        finally:
            self._active -= 1

    async def _speak(self, peer: Peer, request: _Input, cancelled: set[str]) -> None:
        self._contexts += 1
        mark = self._contexts
        speech = self._script.entry(mark, request.transcript)

        async def send(fields: Json) -> None:
            head = {"context_id": request.context_id, "done": False, "status_code": 206}
            await peer.send(to_json(head | fields))

        await anyio.sleep(speech.first_ms / 1000)
        if request.context_id in cancelled:
            return
        if speech.error or request.output_format is None:
            await send(_error(speech.error or "output_format is required"))
            return
        pcm = voice(mark, speech.word_ms, request.output_format.sample_rate)
        for index, word in enumerate(tokens(request.transcript.strip())):
            await send({"type": "chunk", "data": pcm, "step_time": 1.0})
            if request.add_timestamps:
                start, end = (edge * speech.word_ms / 1000 for edge in (index, index + 1))
                timed = {"words": [word.strip()], "start": [start], "end": [end]}
                await send({"type": "timestamps", "word_timestamps": timed})
            await anyio.sleep(speech.word_ms / speech.speed / 1000)
        await send({"type": "done", "done": True, "status_code": 200})


def _error(message: str, status: int = 400) -> Json:
    return {"type": "error", "done": True, "status_code": status, "message": message}
