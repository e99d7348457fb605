"""Cartesia's streaming speech, with word timings."""

import uuid
from bisect import insort
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from math import inf
from typing import Self, Unpack

import anyio
from anyio.streams.memory import MemoryObjectSendStream
from msgspec import Struct, json

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.providers.lifetimes import Shared, now
from orchestrator.providers.network.messages import Json, decoded, merged, to_json
from orchestrator.providers.network.secrets import Scrub
from orchestrator.providers.network.settings import Settings
from orchestrator.providers.network.websocket_service import WebSocketService
from orchestrator.providers.timed_words import TimedWords
from orchestrator.runtime.bot import DefaultRate
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.loggable import storable
from orchestrator.runtime.ports import Socket, Tts
from orchestrator.runtime.tasks import Supervisor
from orchestrator.text.language import base_code
from turn_events.base import Failure
from turn_events.inputs import WordTiming

VERSION = "2026-08-14"
RATES = (8000, 16_000, 22_050, 24_000, 44_100, 48_000)

MAX_UNREAD = 10_000
"""The messages of one speech chunk that may wait unread. More fail the chunk."""
CANCELLED_S = 1
"""A cancelled context that has been silent for this long is over."""
DEAD_S = 2.5
"""A connection that owes an answer for this long is replaced, unless the service is that slow."""
LONGEST_DEAD_S = 20

_FAILURES: dict[int | None, Failure] = {401: "auth", 403: "auth"}


class Words(Struct):
    """`end` is in seconds from the start of the context's audio."""

    words: list[str]
    end: list[float]


class Message(Struct):
    type: str
    context_id: str | None = None
    data: bytes = b""
    word_timestamps: Words | None = None
    status_code: int | None = None
    title: str | None = None
    message: str | None = None


_MESSAGES = json.Decoder(Message)


@dataclass(eq=False)
class _Context:
    """One speech chunk. `name` is its id at the service, which is new each time that it is sent."""

    number: int
    request: Json
    sink: MemoryObjectSendStream[Message | ServiceError]
    name: str = ""
    gone_at: float = inf
    """Once cancelled: when it is taken to be over, as one that had not begun may get no `done`."""


class Connection:
    """Only the tasks of `run` touch the socket, so cancelling a chunk is safe.

    Chunks wait in order for a place among the `max_contexts` on which the service works at once.
    """

    def __init__(self, scrub: Scrub, max_contexts: float, dead_s: float) -> None:
        self.usable = True
        self.dead_s = dead_s
        self._has_answered = False
        self._silent_since = inf
        """Since when it has owed a frame."""
        self._scrub = scrub
        self._max_contexts = self._places = max_contexts
        self._numbers = count()
        self._waiting: list[_Context] = []
        self._active: dict[str, _Context] = {}
        self._to_cancel: list[str] = []
        self._changed = anyio.Event()

    async def answers(self, request: Json) -> AsyncGenerator[Message]:
        """The messages of one context. Leaving before its end cancels it."""
        sink, source = anyio.create_memory_object_stream[Message | ServiceError](MAX_UNREAD)
        self._waiting.append(context := _Context(next(self._numbers), request, sink))
        self._changed.set()
        try:
            async with sink, source:
                async for answer in source:
                    if isinstance(answer, ServiceError):
                        raise answer.reworded(str(answer))  # Others got it too.
                    if answer.type == "done":
                        return
                    yield answer
            raise ServiceError("service", "Cartesia sent audio far faster than it was read")
        finally:
            if context in self._waiting:
                self._waiting.remove(context)
            elif context.name in self._active:
                # A cancel stops only work that has not begun, so the context keeps its place.
                context.gone_at = now() + CANCELLED_S
                self._to_cancel.append(context.name)
                if now() - self._silent_since < CANCELLED_S and not self._is_wanted():
                    self._silent_since = inf
                self._changed.set()

    async def run(self, opening: AbstractAsyncContextManager[Socket]) -> None:
        try:
            async with opening as socket, task_group() as group:
                group.start_soon(self._write, socket, group.cancel_scope)
                try:
                    while True:
                        self._route(await socket.recv())
                        self._note_frame()
                except ServiceError as error:
                    self._fail(error)  # Now, as closing takes a while.
                    group.cancel_scope.cancel()
        except ServiceError as error:
            self._fail(error)

    async def _write(self, socket: Socket, reading: anyio.CancelScope) -> None:
        """It ends a connection that is dead. That one is closed is for the reader to report."""
        with suppress(ServiceError):
            while (at := now()) < self._silent_since + self.dead_s:
                self._active = {name: it for name, it in self._active.items() if it.gone_at > at}
                self._changed = anyio.Event()
                while frame := self._next_frame():
                    await socket.send(to_json(frame))
                soonest = min((it.gone_at for it in self._active.values()), default=inf)
                with anyio.CancelScope(
                    deadline=min(soonest, self._silent_since + self.dead_s + 0.001)
                ):
                    await self._changed.wait()
            self.dead_s = min(2 * self.dead_s, LONGEST_DEAD_S)  # In case it is only slow.
            self._fail(ServiceError("connection", "Cartesia's connection stopped answering"))
            reading.cancel()

    def _is_wanted(self) -> bool:
        return any(it.gone_at == inf for it in self._active.values())

    def _note_frame(self) -> None:
        if (waited := now() - self._silent_since) >= 0:
            slowest = max(DEAD_S, 2 * waited, self.dead_s * self._has_answered)
            self.dead_s, self._has_answered = min(slowest, LONGEST_DEAD_S), True
        self._silent_since = now() if self._is_wanted() else inf

    def _next_frame(self) -> Json | None:
        if self._to_cancel:
            return {"context_id": self._to_cancel.pop(0), "cancel": True}
        if not self._waiting:
            self._places = self._max_contexts  # The account's other users may have left.
        elif len(self._active) < self._places:
            context = self._waiting.pop(0)
            context.name = uuid.uuid4().hex
            self._active[context.name] = context
            self._silent_since = min(self._silent_since, now())
            return {**context.request, "context_id": context.name}
        return None

    def _route(self, frame: str | bytes) -> None:
        # An unreadable frame ends the connection, as it may have been anyone's audio.
        message = decoded(_MESSAGES, frame, "Cartesia frame")
        name, failed = message.context_id or "", message.type == "error"
        if failed and not name:
            raise self._explain(message)
        if (context := self._active.get(name)) is None:
            return
        if failed or message.type == "done":
            del self._active[name]
            self._changed.set()
        if context.gone_at < inf:
            context.gone_at = now() + CANCELLED_S
        elif failed and message.status_code == 429 and self._active:
            # The plan allows no more than are open, and one of those will soon make room.
            self._places = len(self._active)
            insort(self._waiting, context, key=lambda it: it.number)
        else:
            _deliver(context, self._explain(message) if failed else message)

    def _explain(self, error: Message) -> ServiceError:
        cause = ": ".join(filter(None, (error.title, error.message))) or "no cause was given"
        failure = _FAILURES.get(error.status_code, "service")
        return ServiceError(failure, self._scrub(f"Cartesia failed: {cause}"))

    def _fail(self, error: ServiceError) -> None:
        self.usable = False
        for context in (*self._active.values(), *self._waiting):
            _deliver(context, error)


def _deliver(context: _Context, answer: Message | ServiceError) -> None:
    try:
        context.sink.send_nowait(answer)
    except (anyio.WouldBlock, anyio.ClosedResourceError):
        context.sink.close()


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
