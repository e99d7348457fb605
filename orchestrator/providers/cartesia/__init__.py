"""Cartesia's streaming speech, with word timings."""

import re
import uuid
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Self, Unpack

from orchestrator.errors import ConfigError
from orchestrator.providers.cartesia.connection import Connection, Words
from orchestrator.providers.lifetimes import Shared
from orchestrator.providers.network.messages import merged, to_json
from orchestrator.providers.network.settings import Settings
from orchestrator.providers.network.websocket_service import WebSocketService
from orchestrator.runtime.tasks import Supervisor
from turn_events.inputs import WordTiming

VERSION = "2026-08-14"
RATES = (8000, 16_000, 22_050, 24_000, 44_100, 48_000)

_LONGEST_S = 3600
# How many characters may go untimed before a word. Further on, it is likely another of its kind.
_SKIP_CHARS = 24
_CORE = re.compile(r"\w(.*\w)?", re.DOTALL)
_TRAILING_MARKS = re.compile(r"[^\w\s「『（(]*")


class Cartesia(WebSocketService, Shared):
    """A `Tts`. Its calls share one connection, on which each speech chunk is a context.

    Its key is in `CARTESIA_API_KEY`, and `options` go into each request.
    """

    name = "cartesia"
    default_url = "wss://api.cartesia.ai/tts/websocket"
    default_env = "CARTESIA_API_KEY"
    reserved = ("model_id", "context_id", "transcript", "continue", "output_format", "flush")
    headers = {"Cartesia-Version": VERSION}  # noqa: RUF012

    def __init__(
        self,
        model: str = "sonic-3.5",
        *,
        voice: str,
        language: str = "en",
        sample_rate: int = 24_000,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(model, **settings)
        if not voice.strip():
            raise ConfigError("voice is empty: give the id of one of Cartesia's voices")
        if sample_rate not in RATES:
            raise ConfigError(f"sample_rate must be one of {', '.join(map(str, RATES))}")
        self.sample_rate = sample_rate
        audio = {"container": "raw", "encoding": "pcm_s16le", "sample_rate": sample_rate}
        fields = {
            "model_id": self.model,
            "voice": {"mode": "id", "id": voice.strip()},
            "language": language,
            "output_format": audio,
            "continue": False,
            "max_buffer_delay_ms": 0,
            "add_timestamps": True,
            "use_normalized_timestamps": False,
        }
        self._fields = merged(fields, self._options, drop_none=True)
        self._connection: Connection | None = None
        self._tasks = Supervisor()

    async def __aenter__(self) -> Self:
        """Begin to connect. A failure shows only when there is something to say."""
        self._connected()
        return await super().__aenter__()

    async def __call__(self, text: str) -> AsyncGenerator[bytes | WordTiming]:
        """Speak `text` as mono PCM16, with the time at which each word ends.

        Raises `ServiceError` if Cartesia reports an error or the connection fails. Closing or
        cancelling the stream cancels this chunk at Cartesia, and disturbs no other.
        """
        name = uuid.uuid4().hex
        request = to_json({**self._fields, "context_id": name, "transcript": text})
        places = _Places(text)
        async with self, aclosing(self._connected().answers(name, request)) as messages:
            async for message in messages:
                if message.data:
                    yield message.data
                elif message.word_timestamps:
                    for timing in places.timings(message.word_timestamps):
                        yield timing

    def _connected(self) -> Connection:
        if self._connection is None or not self._connection.usable:
            self._connection = Connection(self.scrub)
            self._tasks.spawn(self._connection.run(self.connect()))
        return self._connection

    async def _close(self) -> None:
        # A session that enters meanwhile gets a connection that is not stopped with these.
        closing, self._tasks, self._connection = self._tasks, Supervisor(), None
        await closing.stop()


class _Places:
    """Finds Cartesia's words in the text. One that was respelled is timed with the next."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._folded = _fold(text)
        self._at = 0

    def timings(self, timed: Words) -> Iterator[WordTiming]:
        for word, end_s in zip(timed.words, timed.end, strict=False):
            if (core := _CORE.search(word[: len(self._text)])) and self._pass(_fold(core[0])):
                yield WordTiming(self._at, round(min(max(end_s, 0), _LONGEST_S) * 1000))

    def _pass(self, word: str) -> bool:
        start = self._folded.find(word, self._at, self._at + _SKIP_CHARS + len(word))
        while start >= 0 and not self._stands_alone(start, start + len(word)):
            start = self._folded.find(word, start + 1, self._at + _SKIP_CHARS + len(word))
        if start >= 0 and (marks := _TRAILING_MARKS.match(self._text, start + len(word))):
            self._at = marks.end()
        return start >= 0

    def _stands_alone(self, start: int, end: int) -> bool:
        """A word is not found inside a longer one. Scripts without spaces have no such rule."""
        return not any(_joined(self._folded[at - 1 : at + 1]) for at in (start, end) if at)


def _joined(pair: str) -> bool:
    return len(pair) == 2 and pair.isascii() and pair.isalpha()


def _fold(text: str) -> str:
    """Lower case, with each character left in its place."""
    return "".join(char.lower()[0] for char in text)
