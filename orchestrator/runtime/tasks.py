"""The project's one supervisor for users' code. Its one shield is `turn_events.shield`."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any

import anyio

logger = logging.getLogger("orchestrator")

GRACE_S = 0.5
GIVE_UP_S = 2.0


class Supervisor:
    """Runs code that we cannot trust to stop: users' services, tools and devices.

    A task group will not do. It waits for ever for a task that swallows its cancellation, and
    cancels it again at every await, which would cut short a clean-up written for plain asyncio.
    """

    def __init__(self) -> None:
        # Not a set: they are cancelled in the order in which they began, so a simulation repeats.
        self._running: dict[asyncio.Task[None], None] = {}

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:

        task = asyncio.Task(work)
        self._running[task] = None
        task.add_done_callback(self._running.pop)
        return task

    async def stop(self) -> None:
        """Cancel every task, and again after each `GRACE_S`. After `GIVE_UP_S`, leave the rest."""
        with anyio.move_on_after(GIVE_UP_S):
            while self._running:
                for task in self._running:
                    task.cancel()
                await asyncio.wait(self._running, timeout=GRACE_S)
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


async def close_stream(stream: AsyncIterator[object]) -> None:
    if close := getattr(stream, "aclose", None):
        with suppress(Exception):
            await close()


def loop_clock() -> Callable[[], float]:
    """The running loop's clock, without asyncio's wrapper around it: it is read for every frame."""
    loop = asyncio.get_running_loop()
    return time.monotonic if type(loop).time is asyncio.BaseEventLoop.time else loop.time
