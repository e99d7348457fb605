"""A session's background tasks, which may be running code that ignores cancellation."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any

logger = logging.getLogger("orchestrator")

# One unhurried chance to close cleanly, then cancellation again and again: 2 s in all.
_WAITS_S = (0.5, *[0.01] * 150)


class Supervisor:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.Task(work)  # Not the loop's factory: an eager one would begin it in here.
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def stop(self) -> None:
        for wait in _WAITS_S:
            if not self._running:
                return
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running, timeout=wait)
        if self._running:
            logger.error("%d tasks ignore cancellation and are left behind", len(self._running))


class Doorbell(asyncio.Future[None]):
    """What one task awaits. `ring` runs that task at once, not in the loop's next pass."""

    def add_done_callback(self, wake: Callable[[Any], object], /, *, context: Any = None) -> None:
        self._wake, self._context = wake, context
        super().add_done_callback(wake, context=context)  # A cancellation goes the usual way.

    def ring(self) -> None:
        if not self.remove_done_callback(self._wake):
            return
        self.set_result(None)
        loop = self.get_loop()
        # One task is current at a time. These two are asyncio's documented way to change it.
        if (ringer := asyncio.current_task(loop)) is not None:
            asyncio._leave_task(loop, ringer)
        try:
            self._context.run(self._wake, self)
        finally:
            if ringer is not None:
                asyncio._enter_task(loop, ringer)


async def finish(task: asyncio.Task[None]) -> None:
    """Wait for a clean-up even when cancelled, and only then pass the cancellation on."""
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled is not None:
        raise cancelled


async def close_stream(stream: AsyncIterator[object]) -> None:
    if close := getattr(stream, "aclose", None):
        with suppress(Exception):
            await close()


def loop_clock() -> Callable[[], float]:
    """The running loop's clock, without asyncio's wrapper around it: it is read for every frame."""
    loop = asyncio.get_running_loop()
    return time.monotonic if type(loop).time is asyncio.BaseEventLoop.time else loop.time
