"""Waiting for a store's blocking work, but not for ever: a disk can hang without failing."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from turn_events.log.store import LogError
from turn_events.shield import ShieldedTask
from turn_events.threads import DaemonThread, Watched

T = TypeVar("T")

LONG_WORK_S = 30.0
POLL_S = 0.5


class Hung(LogError):
    """The wait was given up, but the work may still be done later."""


class StoreThread:
    """While a job hangs, every wait raises `Hung`."""

    def __init__(self, patience_s: float) -> None:
        self._thread = DaemonThread("turn_events", patience_s)
        self._closed = False

    async def run(self, work: Callable[[], T]) -> T:
        if self._closed:
            raise LogError("the log is closed")
        _check(self._thread)
        done = asyncio.get_running_loop().run_in_executor(self._thread, work)
        try:
            return await _result(done, self._thread)
        finally:
            done.cancel()

    async def close(self, last: Callable[[], object]) -> None:
        """End the thread after `last`. One that hangs is left to do both by itself."""
        self._closed = True
        outcome = self._thread.submit(last)  # Not what is awaited, which may be cancelled.
        done = asyncio.get_running_loop().run_in_executor(self._thread, outcome.result)
        try:
            await _result(done, self._thread)
        finally:
            self._thread.shutdown(wait=done.done())
            done.cancel()


class StoreQueue(Watched):
    """The same, for a driver that has its own thread. A job goes on when its wait is given up."""

    def __init__(self, patience_s: float) -> None:
        super().__init__(patience_s)
        self._turn = asyncio.Lock()
        self._jobs: set[asyncio.Task[Any]] = set()

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        _check(self)
        job = ShieldedTask(self._do(work))
        self._jobs.add(job)
        job.add_done_callback(self._forget)
        self.announce(job)
        return await _result(job, self)

    def abandon(self) -> None:
        for job in self._jobs:
            asyncio.Task.cancel(job)  # Past its shield, or the loop could never end.

    async def _do(self, work: Callable[[], Awaitable[T]]) -> T:
        async with self._turn:
            self._began = time.monotonic()
            try:
                return await work()
            finally:
                self._began = None

    def _forget(self, job: asyncio.Task[Any]) -> None:
        self._jobs.discard(job)
        if not job.cancelled():
            job.exception()  # Whoever gave up the wait has reported that as the failure.


async def _result(done: asyncio.Future[T], worker: Watched) -> T:
    while not (await asyncio.wait([done], timeout=POLL_S))[0]:
        _check(worker)
    return done.result()


def _check(worker: Watched) -> None:
    if worker.is_hung:
        raise Hung(f"the store has not answered for {worker.patience_s:g} s")


async def in_thread(work: Callable[[], object]) -> None:
    """For long work on a connection of its own, which commits must not queue behind."""
    await StoreThread(LONG_WORK_S).close(work)
