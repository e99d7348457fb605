"""One run of an ASR, and the `Microphone` that it is given."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import get_args

from msgspec import convert

from orchestrator.errors import ServiceError
from orchestrator.runtime.loggable import accepted, as_service_error, countable
from orchestrator.runtime.ports import Asr, Heard
from orchestrator.runtime.tasks import close_stream
from turn_events.base import Probability
from turn_events.inputs import SpeechEnded, TurnEstimate, UserText

MAX_UNREAD_FRAMES = 3000
"""The frames that an ASR may leave unread: a minute of 20 ms ones. Then the oldest are lost."""


class AsrStream:
    """`offset_ms` is where in the call's audio its own begins. It sets `changed` when it fails."""

    def __init__(
        self, rate: int, offset_ms: int, report: Callable[[Heard], None], changed: asyncio.Event
    ) -> None:
        self.rate = rate
        self.report = report
        self.error: ServiceError | None = None
        self.returned = False
        """Its error is only that the ASR ended it."""
        self.has_read = False
        self._offset_ms = offset_ms
        self._changed = changed
        self._closed = False
        self._consume: Callable[[bytes], object] = self._keep
        self._unread: deque[bytes] = deque(maxlen=MAX_UNREAD_FRAMES)
        self._arrived = asyncio.Event()

    async def run(self, asr: Asr) -> None:
        try:
            stream = asr(self)
            try:
                async for heard in stream:
                    if self._closed:
                        return
                    self.emit(heard)
            finally:
                self._consume = self._keep
                await close_stream(stream)
        except Exception as error:
            self.fail(as_service_error(error, "ASR"))
        else:
            self.returned = not self._closed
            self.fail(ServiceError("connection", "the ASR ended its stream"))

    def feed(self, pcm: bytes) -> None:
        try:
            self._consume(pcm)
        except Exception as error:
            self.fail(as_service_error(error, "ASR"))

    def close(self) -> None:
        """Nothing more passes either way, even if the ASR goes on."""
        self._closed, self._consume = True, self._keep

    def fail(self, error: ServiceError) -> None:
        if not self._closed:
            self.close()
            self.error = error
            self._changed.set()

    def _keep(self, pcm: bytes) -> None:
        self._unread.append(pcm)
        self._arrived.set()

    # The Microphone

    def pipe(self, consume: Callable[[bytes], object]) -> None:
        self.has_read = True
        while self._unread:
            consume(self._unread.popleft())
        if not self._closed:
            self._consume = consume

    def emit(self, heard: Heard) -> None:
        event = accepted(heard, "an ASR", get_args(Heard))
        if isinstance(event, UserText):  # A log that held `None` or 1 there could not be read.
            event.final, event.end_of_turn = bool(event.final), bool(event.end_of_turn)
        if isinstance(event, TurnEstimate):
            event.finished = convert(float(event.finished), Probability)
        if isinstance(event, SpeechEnded | UserText) and event.audio_ms is not None:
            event.audio_ms = countable(event.audio_ms + self._offset_ms)
        if not self._closed:
            self.report(event)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self.has_read = True
        while True:
            while self._unread:
                yield self._unread.popleft()
            self._arrived.clear()
            await self._arrived.wait()
