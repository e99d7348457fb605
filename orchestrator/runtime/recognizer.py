"""Runs the ASR of a call, and restarts it when it fails."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import get_args

import anyio
from msgspec import convert

from orchestrator.runtime.loggable import accepted, countable, diagnose
from orchestrator.runtime.ports import Asr, Heard
from orchestrator.runtime.tasks import close_stream
from turn_events.base import Input, Probability
from turn_events.inputs import Fault, SpeechStarted, TurnEstimate, UserText

# A minute of 20 ms frames. Past that the oldest are lost.
MAX_UNREAD_FRAMES = 3000
RESTART_WAITS_S = (0.1, 0.5, 2.0)


class Recognizer:
    """Runs the ASR, and is the `Microphone` that it is given."""

    def __init__(self, asr: Asr, rate: int, append: Callable[[Input], None]) -> None:
        self.rate = rate
        self._asr = asr
        self._append = append
        self._consume: Callable[[bytes], object] = self._keep
        self._unread: deque[bytes] = deque(maxlen=MAX_UNREAD_FRAMES)
        self._arrived = asyncio.Event()
        self._fed_bytes = self._offset_ms = self._failures = 0

    def feed(self, pcm: bytes) -> None:
        """An empty frame asks for a final."""
        self._fed_bytes += len(pcm)
        try:
            self._consume(pcm)
        except Exception as error:
            self._consume = self._keep
            failure, detail = diagnose(error, "ASR")
            self._append(Fault("asr", detail, failure))

    def _keep(self, pcm: bytes) -> None:
        self._unread.append(pcm)
        self._arrived.set()

    def pipe(self, consume: Callable[[bytes], object]) -> None:
        while self._unread:
            consume(self._unread.popleft())
        self._consume = consume

    def emit(self, heard: Heard) -> None:
        event = accepted(heard, "an ASR", get_args(Heard))
        if isinstance(event, UserText):  # A log that held `None` or 1 there could not be read.
            event.final, event.end_of_turn = bool(event.final), bool(event.end_of_turn)
        if isinstance(event, TurnEstimate):
            event.finished = convert(float(event.finished), Probability)
        elif not isinstance(event, SpeechStarted) and event.audio_ms is not None:
            # Times count from the call's first frame, and not from the stream's.
            event.audio_ms = countable(event.audio_ms + self._offset_ms)
        self._append(event)
        if isinstance(event, UserText):
            self._failures = 0

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while True:
            while self._unread:
                yield self._unread.popleft()
            self._arrived.clear()
            await self._arrived.wait()

    async def run(self) -> None:
        while True:
            read = self._fed_bytes - sum(map(len, self._unread))
            self._offset_ms = read * 500 // self.rate
            try:
                stream = self._asr(self)
                try:
                    async for heard in stream:
                        self.emit(heard)
                    return
                finally:
                    self._consume = self._keep
                    await close_stream(stream)
            except Exception as error:
                failure, detail = diagnose(error, "ASR")
            last = failure == "auth" or self._failures == len(RESTART_WAITS_S)
            # The user is told that words may be lost, and again only if the ASR stays down.
            self._append(Fault("asr", detail, failure if last or not self._failures else None))
            if last:
                return
            await anyio.sleep(RESTART_WAITS_S[self._failures])
            self._failures += 1
