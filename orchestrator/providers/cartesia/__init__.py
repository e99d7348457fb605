"""Cartesia's streaming speech, with word timings."""

import asyncio
import re
import uuid
from collections.abc import AsyncGenerator, Iterator
from typing import Self, Unpack

from orchestrator.errors import ConfigError
from orchestrator.providers.cartesia.connection import Line, Words
from orchestrator.providers.network.messages import merged, to_json
from orchestrator.providers.network.settings import Settings
from orchestrator.providers.network.websocket_service import WebSocketService
from turn_events.inputs import WordTiming

VERSION = "2026-08-14"
RATES = (8000, 16_000, 22_050, 24_000, 44_100, 48_000)

_LONGEST_S = 3600
# How many characters may go untimed before a word. Further on, it is likely another of its kind.
_SKIP_CHARS = 24
_CORE = re.compile(r"\w(.*\w)?", re.DOTALL)
_TRAILING_MARKS = re.compile(r"[^\w\s「『（(]*")


class Cartesia(WebSocketService):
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
        self._users = 0
        self._lines: list[Line] = []

    async def __aenter__(self) -> Self:
        """Begin to connect. A failure shows only when there is something to say."""
        self._users += 1
        self._line()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._users -= 1
        if not self._users:
            lines, self._lines = self._lines, []
            for line in lines:
                line.task.cancel()
            await asyncio.wait([line.task for line in lines])

    async def __call__(self, text: str) -> AsyncGenerator[bytes | WordTiming]:
        name = uuid.uuid4().hex
        request = to_json({**self._fields, "context_id": name, "transcript": text})
        places = _Places(text)
        async with self:
            line = self._line()
            context = line.open(name, request)
            try:
                while (message := await context.get()).type != "done":
                    if message.data:
                        yield message.data
                    elif message.word_timestamps:
                        for timing in places.timings(message.word_timestamps):
                            yield timing
            finally:
                line.drop(name)

    def _line(self) -> Line:
        if not self._lines or not self._lines[-1].usable:
            closing = [line for line in self._lines if not line.task.done()]
            self._lines = [*closing, Line(self.connect(), self.scrub)]
        return self._lines[-1]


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
