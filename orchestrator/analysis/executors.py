"""Runs one function over many calls or seeds: here, on every core, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct

from orchestrator.errors import ConfigError
from orchestrator.runtime.extras import need_extra
from orchestrator.version import VERSION
from turn_events.log.store import LogError

T = TypeVar("T")
R = TypeVar("R")

TRIAL_S = 0.2
WORTH_PROCESSES_S = 2.0
BATCH_S = 0.5
BATCH_ITEMS = 1000
BATCHES_PER_WORKER = 3
CLUSTER_WAIT_S = 20


class Failed(Struct, frozen=True):
    """What an item gives in place of a result, if the work raised."""

    error: str


class _Done(Struct, frozen=True):
    results: list[Any]
    seconds: float
    version: str


_Start = Callable[[Callable[[], _Done]], Callable[[], _Done]]
"""Hands a batch to a worker, and returns the way to wait for it."""


class Executor(Struct, frozen=True):
    """`workers` local processes, or the cluster at `dask`. With neither, all cores if that pays."""

    workers: int | None = None
    dask: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.dask is not None:
            raise ConfigError("give either a number of workers or a Dask address")
        if self.workers is not None and self.workers < 1:
            raise ConfigError("the number of workers must be 1 or more")

    def map(self, work: Callable[[T], R], items: Sequence[T]) -> Generator[R | Failed, None, None]:
        """Each item's result, in order. The work, its items and its results must pickle."""
        done, workers = 0, self.workers or _cores()
        if self.dask is None and (self.workers is None or workers == 1):
            done = yield from _here(work, items, to_the_end=workers == 1)
        if rest := items[done:]:
            pool = _processes(min(workers, len(rest))) if self.dask is None else _cluster(self.dask)
            with pool as (start, size):
                yield from _in_batches(work, rest, start, size)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _attempt(work: Callable[[T], R], item: T) -> R | Failed:
    try:
        return work(item)
    except (LogError, ConfigError) as error:
        return Failed(str(error))
    except Exception as error:
        return Failed(repr(error))


def _here(
    work: Callable[[T], R], items: Sequence[T], to_the_end: bool
) -> Generator[R | Failed, None, int]:
    """Works until the pace shows that the rest pays for processes. Returns how many it did."""
    spent = 0.0
    for done, item in enumerate(items, 1):
        began = time.monotonic()
        result = _attempt(work, item)
        spent += time.monotonic() - began
        yield result
        left = len(items) - done
        pays = left > 1 and spent >= TRIAL_S and spent / done * left >= WORTH_PROCESSES_S
        if pays and not to_the_end:
            return done
    return len(items)


def _in_batches(
    work: Callable[[T], R], items: Sequence[T], start: _Start, workers: int
) -> Iterator[R | Failed]:
    """Batches are sized by the pace so far, and only a few are out at once."""
    waiting: deque[Callable[[], _Done]] = deque()
    at, size, most = 0, 1, workers * BATCHES_PER_WORKER
    while waiting or at < len(items):
        while at < len(items) and len(waiting) < most:
            batch = items[at : at + max(1, min(size, (len(items) - at) // most))]
            waiting.append(start(partial(_run_batch, work, batch)))
            at += len(batch)
        done = waiting.popleft()()
        if done.version != VERSION:
            raise ConfigError(f"a worker has turn-orchestrator {done.version}, not {VERSION}")
        size = min(BATCH_ITEMS, int(BATCH_S * len(done.results) / max(done.seconds, 1e-6)))
        yield from done.results


def _run_batch(work: Callable[[T], R], batch: Sequence[T]) -> _Done:
    began = time.monotonic()
    return _Done([_attempt(work, item) for item in batch], time.monotonic() - began, VERSION)


@contextmanager
def _processes(workers: int) -> Iterator[tuple[_Start, int]]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    # A fork would share the parent's connections and locks.
    pool = ProcessPoolExecutor(workers, get_context("spawn"), _follow_parent)
    try:
        yield (lambda batch: pool.submit(batch).result), workers
    except BrokenProcessPool:
        raise ConfigError("a worker process died; if memory ran out, use fewer workers") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Ctrl+C is for the parent to handle, and no worker outlives a parent that was killed."""
    from multiprocessing import parent_process

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[tuple[_Start, int]]:
    need_extra("dask", "a Dask cluster", "distributed")
    import distributed

    dask: Any = distributed  # Most of it has no types.

    def result(future: Any) -> Any:
        while True:
            try:
                return future.result(CLUSTER_WAIT_S)
            except TimeoutError:
                client.wait_for_workers(1, CLUSTER_WAIT_S)

    def start(batch: Callable[[], _Done]) -> Callable[[], _Done]:
        return partial(result, client.submit(batch, key=f"calls-{os.urandom(16).hex()}"))

    if not address.strip():
        raise ConfigError("the Dask address is empty")
    try:
        with dask.Client(address.strip(), timeout=CLUSTER_WAIT_S, set_as_default=False) as client:
            client.wait_for_workers(1, CLUSTER_WAIT_S)
            yield start, sum(client.nthreads().values())
    except Exception as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise ConfigError(f"the Dask cluster at {address}: {cause}") from None
