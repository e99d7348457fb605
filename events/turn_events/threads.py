"""The project's one kind of thread: for blocking work that may never return.

The process waits at its end for a `ThreadPoolExecutor`, and anyio's threads outlive their work.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class DaemonThread(Executor):
    """Runs jobs in order. One that takes over `patience_s` of real time counts as hung."""

    def __init__(self, name: str, patience_s: float) -> None:
        self.patience_s = patience_s
        self._jobs = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]()
        self._began: float | None = None
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)

    @property
    def is_hung(self) -> bool:
        began = self._began
        return began is not None and time.monotonic() - began > self.patience_s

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
