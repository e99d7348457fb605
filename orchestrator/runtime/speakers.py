"""Speakers whose position comes from a clock."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from math import floor
from typing import Self

from orchestrator.runtime.tasks import Doorbell, Supervisor, loop_clock

logger = logging.getLogger("orchestrator")

WRITE_MS = 40


class ClockSpeaker:
    """Takes as long to play as a real speaker would, but makes no sound.

    `clock` gives seconds, and is the event loop's unless given.
    """

    def __init__(self, rate: int = 24_000, clock: Callable[[], float] | None = None) -> None:
        self.rate = int(rate)
        self._clock = clock
        self._origin: float | None = None
        self._given = 0
        self._end = 0

    def play(self, pcm: bytes) -> None:
        now, size = self._now(), len(pcm)
        self._end = (now if now > self._end else self._end) + size
        self._given += size

    def clear(self) -> None:
        now = self._now()
        self._given -= max(0, self._end - now)
        self._end = now

    def position(self) -> int:
        return self._given - max(0, self._end - self._now())

    def _now(self) -> int:
        """The time since this was first called, as bytes of audio."""
        if self._clock is None:
            self._clock = loop_clock()
        if self._origin is None:
            self._origin = self._clock()
        return floor((self._clock() - self._origin) * self.rate + 0.5) * 2


class StreamSpeaker(ClockSpeaker):
    """Feeds a device whose `write` waits while its buffer is full, and whose `clear` empties it.

    A clear cancels the write in progress.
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
        self._frame_bytes = self.rate * WRITE_MS // 1000 * 2
        self._frames: deque[bytes] = deque()
        self._pump: asyncio.Task[None] | None = None
        self._idle: Doorbell | None = None
        self._entered = False
        self._tasks = Supervisor()

    def play(self, pcm: bytes) -> None:
        size = self._frame_bytes
        if len(pcm) <= size:
            self._frames.append(pcm)
        else:
            self._frames.extend(pcm[at : at + size] for at in range(0, len(pcm), size))
        if self._idle is not None:
            idle, self._idle = self._idle, None
            idle.ring()
        elif self._pump is None or self._pump.done():
            self._start_pump()

    def clear(self) -> None:
        try:
            self._clear()
        finally:
            super().clear()
            if self._idle is None and self._pump is not None:
                self._drop_frames()
                self._pump.cancel()
                self._start_pump()

    def _drop_frames(self) -> None:
        """A new queue, so that a write that ignores its cancellation finds nothing more."""
        self._frames.clear()
        self._frames = deque()

    def _start_pump(self) -> None:
        self._pump = self._tasks.spawn(self._feed(self._frames))

    async def _feed(self, frames: deque[bytes]) -> None:
        try:
            while True:
                while frames:
                    frame = frames.popleft()
                    ClockSpeaker.play(self, frame)
                    await self._write(frame)
                if frames is not self._frames or not self._entered:
                    return
                self._idle = Doorbell()
                await self._idle
        except Exception:
            if frames is self._frames:  # Otherwise a clear has cut it short, as was wanted.
                logger.exception("the speaker's write failed")
                # The position stops here, which fails the turn.
                self._given -= len(frame)
                self._end -= len(frame)
                frames.clear()

    async def __aenter__(self) -> Self:
        self._entered = True
        if self._pump is None:
            self._start_pump()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._entered = False
        self._pump = self._idle = None
        self._drop_frames()
        await self._tasks.stop()
