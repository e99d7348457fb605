"""A virtual clock: an event loop whose time jumps ahead whenever it would otherwise sleep."""

import asyncio
import selectors
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor
from typing import Any, TypeVar, TypeVarTuple

from turn_events.threads import Watched

T = TypeVar("T")
Args = TypeVarTuple("Args")

# Real time given to bytes in flight on loopback before the clock jumps past their arrival.
SOCKET_GRACE_S = 0.001
THREAD_POLL_S = 0.05


class _JumpingSelector(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self.now = 0.0
        self.jobs: dict[asyncio.Future[Any], Watched] = {}
        self.isolated = False

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if self.isolated and timeout is not None and not self.jobs:
            self.now += timeout
            return []
        if not timeout:
            return super().select(timeout)
        if self.jobs and not all(thread.is_hung for thread in self.jobs.values()):
            return super().select(THREAD_POLL_S)
        has_sockets = len(self.get_map()) > 1  # The loop's own wake-up pipe is always there.
        ready = super().select(SOCKET_GRACE_S if has_sockets else 0)
        if not ready:
            self.now += timeout
        return ready


class VirtualLoop(asyncio.SelectorEventLoop):
    """Time starts at 0 and stands still for a log's and a tool's threads, but for no others."""

    def __init__(self) -> None:
        self._virtual = _JumpingSelector()
        super().__init__(self._virtual)

    def time(self) -> float:
        return self._virtual.now

    def stall(self, seconds: float) -> None:
        """Let time pass with nothing running, as a blocking call does."""
        self._virtual.now += seconds

    def isolate(self) -> None:
        """Promise that no socket or signal is waited for, which saves a system call a turn."""
        self._virtual.isolated = True

    def run_in_executor(
        self, executor: Executor | None, func: Callable[[*Args], T], *args: *Args
    ) -> asyncio.Future[T]:
        job = super().run_in_executor(executor, func, *args)
        if isinstance(executor, Watched):
            executor.announce(job)
        return job

    def stand_still_for(self, job: asyncio.Future[Any], worker: Watched) -> None:
        self._virtual.jobs[job] = worker
        job.add_done_callback(self._virtual.jobs.pop)

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        """From Python 3.12 a runner gives a timeout, which this clock would jump straight past."""
        await super().shutdown_default_executor()


def run_virtual(main: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but sleeps and timeouts take no real time.

    It raises what `main` raises, and cancels the tasks that are left.
    """
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(main)
