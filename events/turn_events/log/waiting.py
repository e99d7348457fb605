"""Waiting for a store's blocking work, but not for ever: a disk can hang without failing."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from turn_events.log.store import LogError
from turn_events.threads import DaemonThread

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
        self._check()
        done = asyncio.get_running_loop().run_in_executor(self._thread, work)
        try:
            return await self._result(done)
        finally:
            done.cancel()

    async def close(self, last: Callable[[], object]) -> None:
        """End the thread after `last`. One that hangs is left to do both by itself."""
        self._closed = True
        outcome = self._thread.submit(last)  # Not what is awaited, which may be cancelled.
        done = asyncio.get_running_loop().run_in_executor(self._thread, outcome.result)
        try:
            await self._result(done)
        finally:
            self._thread.shutdown(wait=done.done())
            done.cancel()

    async def _result(self, done: asyncio.Future[T]) -> T:
        while not (await asyncio.wait([done], timeout=POLL_S))[0]:
            self._check()
        return done.result()

    def _check(self) -> None:
        if self._thread.is_hung:
            raise Hung(f"the store has not answered for {self._thread.patience_s:g} s")


async def in_thread(work: Callable[[], object]) -> None:
    """For long work on a connection of its own, which commits must not queue behind."""
    await StoreThread(LONG_WORK_S).close(work)
