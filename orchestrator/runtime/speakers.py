"""Speakers whose position comes from a clock."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Self

from orchestrator.runtime.tasks import Supervisor

logger = logging.getLogger("orchestrator")

WRITE_MS = 40


class ClockSpeaker:
    """A session's default speaker. It takes as long to play as a real one, but makes no sound.

    `clock` is a function that returns seconds. By default it is the event loop's clock.
    """

    def __init__(self, rate: int = 24_000, clock: Callable[[], float] | None = None) -> None:
        self.rate = int(rate)
        self._clock = clock
        self._origin: float | None = None
        self._given = 0
        self._end = 0

    def play(self, pcm: bytes) -> None:
        """Queue whole samples behind what is already queued."""
        self._end = max(self._now(), self._end) + len(pcm)
        self._given += len(pcm)

    def clear(self) -> None:
        """Stop at once and throw away what is queued."""
        now = self._now()
        self._given -= max(0, self._end - now)
        self._end = now

    def position(self) -> int:
        """How many bytes have been heard since the start. Cleared bytes never count."""
        return self._given - max(0, self._end - self._now())

    def _now(self) -> int:
        """The time since this was first called, as bytes of audio."""
        if self._clock is None:
            self._clock = asyncio.get_running_loop().time
        if self._origin is None:
            self._origin = self._clock()
        return round((self._clock() - self._origin) * self.rate) * 2


class StreamSpeaker(ClockSpeaker):
    """A speaker for a device or a socket that you write audio to.

    `write` is an async function that waits while the device's buffer is full, and `clear` empties
    that buffer. The position comes from the clock.

    `write` runs in a task of its own, which a clear cancels, and is given at most 40 ms at a time.
    If it raises, the error is logged and the position stops, which fails the turn. Leaving the
    speaker, as its session does, cancels that task and waits up to 2 s for it.
    """

    def __init__(
        self,
        write: Callable[[bytes], Awaitable[object]],
        clear: Callable[[], object],
        rate: int = 24_000,
    ) -> None:
        super().__init__(rate)
        self._write = write
        self._clear = clear
        # Each writer has its own queue, so one that ignores its cancellation gets no later audio.
        self._frames: asyncio.Queue[bytes] | None = None
        self._entered = False
        self._supervisor = Supervisor()

    def play(self, pcm: bytes) -> None:
        """Queue whole samples for `write`, which is never called from in here."""
        if self._frames is None:
            self._frames = asyncio.Queue()
            self._writer = self._supervisor.spawn(self._feed(self._frames))
        size = self.rate * WRITE_MS // 1000 * 2
        for at in range(0, len(pcm), size):
            self._frames.put_nowait(pcm[at : at + size])

    def clear(self) -> None:
        """Empty the device and cancel the write in progress, even if the device's clear raises."""
        try:
            self._clear()
        finally:
            super().clear()
            if self._frames is not None:
                self._frames = None
                self._writer.cancel()

    async def _feed(self, frames: asyncio.Queue[bytes]) -> None:
        try:
            # If the speaker was not entered, nobody would stop a writer that waits for more.
            while frames is self._frames and (self._entered or not frames.empty()):
                frame = await frames.get()
                super().play(frame)
                await self._write(frame)
        except Exception:
            if frames is self._frames:  # Otherwise a clear has cut it short, as was wanted.
                logger.exception("the speaker's write failed")
                self._given -= len(frame)
                self._end -= len(frame)
        finally:
            if frames is self._frames:
                self._frames = None

    async def __aenter__(self) -> Self:
        self._entered = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._entered, self._frames = False, None
        await self._supervisor.stop()
