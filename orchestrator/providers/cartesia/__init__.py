"""Cartesia's streaming speech, with word timings."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from math import inf
from typing import Self, Unpack

from orchestrator.errors import ConfigError
from orchestrator.providers.cartesia.connection import DEAD_S, Connection
from orchestrator.providers.lifetimes import Shared
from orchestrator.providers.network.messages import merged
from orchestrator.providers.network.settings import Settings
from orchestrator.providers.network.websocket_service import WebSocketService
from orchestrator.providers.timed_words import TimedWords
from orchestrator.runtime.bot import DefaultRate
from orchestrator.runtime.loggable import storable
from orchestrator.runtime.ports import Tts
from orchestrator.runtime.tasks import Supervisor
from orchestrator.text.language import base_code
from turn_events.inputs import WordTiming

VERSION = "2026-08-14"
RATES = (8000, 16_000, 22_050, 24_000, 44_100, 48_000)


class Cartesia(WebSocketService, Shared):
    """Cartesia's streaming TTS, with word timings. Its key is in `CARTESIA_API_KEY`.

    - `model` is Cartesia's name for it.
    - `voice` is the id of a voice in Cartesia's library.
    - `language` is Cartesia's code, by default the bot's language.
    - `sample_rate` is 8000, 16000, 22050, 24000, 44100 or 48000. Left unset, it follows the bot's
      rate. If you set it, it must equal the bot's.
    - `max_contexts` is how many speech chunks may be at Cartesia at once. Others wait their turn. A
      cancelled chunk keeps its place until it is done, or has been silent for 1 s.
    - `options` add fields to each request, such as `generation_config`.

    All calls share one connection, which opens with the first call and closes with the last. If it
    is lost, the next chunk opens another. An error that names a context fails that chunk. Any other
    error, an unreadable frame or a lost connection fails every chunk in flight.

    Status 401 or 403 fails as `auth`, and any other error as `service`. An unreadable frame is
    `malformed`, and a lost connection is `connection`.

    Each timed word is looked up in the chunk's text, whatever its case and punctuation. One that is
    not found within 24 characters, such as a number that was spelled out, counts as heard when the
    next word is.

    Making one raises `ConfigError` for a missing key or a bad setting.
    """

    name = "cartesia"
    default_url = "wss://api.cartesia.ai/tts/websocket"
    default_env = "CARTESIA_API_KEY"
    reserved = ("model_id", "context_id", "transcript", "continue", "output_format", "flush")
    headers = {"Cartesia-Version": VERSION}  # noqa: RUF012
    sample_rates = RATES

    def __init__(
        self,
        model: str = "sonic-3.5",
        *,
        voice: str,
        language: str | None = None,
        sample_rate: int = DefaultRate.VOICE,
        max_contexts: int | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(model, **settings)
        if not voice.strip():
            raise ConfigError("voice is empty: give the id of one of Cartesia's voices")
        if sample_rate not in RATES:
            raise ConfigError(f"sample_rate must be one of {', '.join(map(str, RATES))}")
        if max_contexts is not None and (type(max_contexts) is not int or max_contexts < 1):
            raise ConfigError("max_contexts must be a whole number, 1 or more")
        self.sample_rate = sample_rate
        self._max_contexts = max_contexts or inf
        fields = {
            "model_id": self.model,
            "voice": {"mode": "id", "id": voice.strip()},
            "language": "en" if language is None else language,
            "continue": False,
            "max_buffer_delay_ms": 0,
            "add_timestamps": True,
            "use_normalized_timestamps": False,
        }
        self._fields = merged(fields, self._options, drop_none=True)
        self._has_language = language is not None or "language" in self._options
        self._connection: Connection | None = None
        self._tasks = Supervisor()

    async def __aenter__(self) -> Self:
        """Begin to connect. A failure shows only when there is something to say."""
        self._connected()
        return await super().__aenter__()

    def in_language(self, code: str) -> Tts:
        """This voice for a bot's language, unless it has its own. The connection is the same."""
        return self if self._has_language else partial(self, language=base_code(code))

    async def __call__(
        self, text: str, sample_rate: int = 0, language: str = ""
    ) -> AsyncGenerator[bytes | WordTiming]:
        """Speak `text` as mono PCM16, with the time at which each word ends.

        Raises `ServiceError` if Cartesia reports an error or the connection fails. Closing or
        cancelling the stream cancels this chunk at Cartesia, and disturbs no other.
        """
        rate = int(sample_rate or self.sample_rate)
        audio = {"container": "raw", "encoding": "pcm_s16le", "sample_rate": rate}
        request = {**self._fields, "output_format": audio, "transcript": storable(text)}
        if language:
            request["language"] = language
        words = TimedWords(text)
        async with self, aclosing(self._connected().answers(request)) as messages:
            async for message in messages:
                if message.data:
                    yield message.data
                elif timed := message.word_timestamps:
                    for timing in words.timings(zip(timed.words, timed.end, strict=False)):
                        yield timing

    def _connected(self) -> Connection:
        if self._connection is None or not self._connection.usable:
            dead_s = self._connection.dead_s if self._connection else DEAD_S
            self._connection = Connection(self.scrub, self._max_contexts, dead_s)
            self._tasks.spawn(self._connection.run(self.connect()))
        return self._connection

    async def _close(self) -> None:
        # A session that enters meanwhile gets a connection that is not stopped with these.
        closing, self._tasks, self._connection = self._tasks, Supervisor(), None
        await closing.stop()
