"""Runs one function over many calls or seeds: here, on every core, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, wait
from concurrent.futures import Executor as Pool
from contextlib import contextmanager, suppress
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
WATCHER_THREAD = "parent watcher"

# A worker may be ended only at its work: the pool would wait for ever for the rest of a result.
_AT_WORK = threading.Semaphore(0)


class Failed(Struct, frozen=True):
    """What an item gives in place of a result, if the work raised."""

    error: str


class _Done(Struct, frozen=True):
    results: list[Any]
    seconds: float
    version: str


_Workers = tuple[Pool, int, Callable[[Future[_Done]], _Done]]
"""A pool, its size, and the way to wait for one of its batches."""


class Executor(Struct, frozen=True):
    """`workers` local processes, or the cluster at `dask`.

    With neither, it works in this process, and takes every core once 2 s of work seem to remain.
    A script that starts processes needs `if __name__ == "__main__":`. A scheduler that does not
    answer, or has no worker, is an error after 20 s.
    """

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
            with pool as running:
                yield from _in_batches(work, rest, running)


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
    work: Callable[[T], R], items: Sequence[T], running: _Workers
) -> Iterator[R | Failed]:
    """Batches are sized by the pace so far, and only a few are out at once."""
    pool, workers, result = running
    waiting: deque[Future[_Done]] = deque()
    at, size, most = 0, 1, workers * BATCHES_PER_WORKER
    while waiting or at < len(items):
        while at < len(items) and len(waiting) < most:
            # In a partial, since Dask would look through a list of arguments for its own keys.
            batch = items[at : at + max(1, min(size, (len(items) - at) // most))]
            waiting.append(pool.submit(partial(_run_batch, work, batch)))
            at += len(batch)
        done = result(waiting.popleft())
        if done.version != VERSION:
            raise ConfigError(f"a worker has turn-orchestrator {done.version}, not {VERSION}")
        size = min(BATCH_ITEMS, int(BATCH_S * len(done.results) / max(done.seconds, 1e-6)))
        yield from done.results


def _run_batch(work: Callable[[T], R], batch: Sequence[T]) -> _Done:
    began = time.monotonic()
    _AT_WORK.release()
    try:
        return _Done([_attempt(work, item) for item in batch], time.monotonic() - began, VERSION)
    finally:
        _AT_WORK.acquire()


@contextmanager
def _processes(workers: int) -> Iterator[_Workers]:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # A fork would share the parent's connections and locks.
    context = get_context("spawn")
    theirs, ours = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, context, partial(_follow_parent, theirs.poll))
    try:
        yield pool, workers, Future.result
    except BrokenExecutor:
        raise ConfigError("a worker process died; if memory ran out, use fewer workers") from None
    finally:
        ours.close()
        pool.shutdown(cancel_futures=True)
        theirs.close()


def _follow_parent(until_unwanted: Callable[[None], object]) -> None:
    """Ctrl+C is for the parent to handle. No worker works on once it has stopped or was killed."""
    from multiprocessing import parent_process

    def watch() -> None:
        if parent := parent_process():
            with suppress(OSError):  # Windows raises for a closed pipe.
                until_unwanted(None)
            while parent.is_alive() and not _AT_WORK.acquire(timeout=0.1):
                pass
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, name=WATCHER_THREAD, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[_Workers]:
    need_extra("dask", "a Dask cluster", "distributed")
    import distributed

    dask: Any = distributed  # Most of it has no types.

    def result(future: Future[_Done]) -> _Done:
        """Dask itself would wait for ever for workers that have all gone."""
        while not wait([future], CLUSTER_WAIT_S).done:
            client.wait_for_workers(1, CLUSTER_WAIT_S)
        return future.result()

    if not address.strip():
        raise ConfigError("the Dask address is empty")
    try:
        with dask.Client(address.strip(), timeout=CLUSTER_WAIT_S, set_as_default=False) as client:
            client.wait_for_workers(1, CLUSTER_WAIT_S)
            yield client.get_executor(pure=False), sum(client.nthreads().values()), result
    except Exception as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise ConfigError(f"the Dask cluster at {address}: {cause}") from None
