"""Threads for blocking work that may never return.

The process waits at its end for a `ThreadPoolExecutor`, and anyio's threads outlive their work.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Watched:
    """Does one job at a time. One that takes over `patience_s` of real time counts as hung."""

    def __init__(self, patience_s: float) -> None:
        self.patience_s = patience_s
        self._began: float | None = None

    @property
    def is_hung(self) -> bool:
        began = self._began
        return began is not None and time.monotonic() - began > self.patience_s

    def announce(self, job: asyncio.Future[Any]) -> None:
        """A virtual clock must stand still for work that takes real time."""
        if stand_still := getattr(job.get_loop(), "stand_still_for", None):
            stand_still(job, self)


class DaemonThread(Watched, Executor):
    def __init__(self, name: str, patience_s: float) -> None:
        super().__init__(patience_s)
        self._jobs = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]()
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        if self._thread.ident is None:
            self._thread.start()
        future = Future[T]()
        self._jobs.put((future, partial(fn, *args, **kwargs)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._jobs.put(None)
        if wait and self._thread.is_alive():
            self._thread.join()

    def _work(self) -> None:
        while job := self._jobs.get():
            self._do(*job)
            del job  # Its rows or samples are not held until the next one comes.

    def _do(self, future: Future[T], work: Callable[[], T]) -> None:
        if not future.set_running_or_notify_cancel():
            return
        self._began = time.monotonic()
        try:
            settle = partial(future.set_result, work())
        except BaseException as error:
            settle = partial(future.set_exception, error)
        self._began = None
        settle()
