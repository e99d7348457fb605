"""Ctrl-C and SIGTERM, for the commands that run an event loop."""

import asyncio
import os
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from signal import SIGINT, SIGTERM, Signals
from typing import TypeVar

import anyio
from anyio.lowlevel import checkpoint

from orchestrator.cli.output import FINDING, complain
from orchestrator.runtime.groups import task_group

T = TypeVar("T")

LEFTOVERS_S = 5.0


def run_until_signal(
    work: Callable[[], Awaitable[T]], *signals: Signals, drain: asyncio.Event | None = None
) -> T | None:
    """The result of `work`, or None if a signal stopped it: by default, Ctrl-C or SIGTERM.

    Each signal cancels it once, so it can still close its calls and its log. A cancel scope would
    cancel every step of that too. With `drain`, the first SIGTERM only sets that.
    """

    async def relay(task: asyncio.Task[object]) -> None:
        with (
            suppress(NotImplementedError),  # On Windows, asyncio cancels on Ctrl-C by itself.
            anyio.open_signal_receiver(*signals or (SIGINT, SIGTERM)) as received,
        ):
            async for signal in received:
                if signal == SIGTERM and drain is not None and not drain.is_set():
                    drain.set()
                else:
                    task.cancel()

    async def main() -> T:
        task = asyncio.current_task()
        assert task is not None
        async with task_group() as group:
            group.start_soon(relay, task)
            await checkpoint()  # So `relay` listens before `work` begins.
            result = await work()
            group.cancel_scope.cancel()
        return result

    async def watched() -> T:
        try:
            return await main()
        finally:
            watchdog.start()

    # asyncio waits for ever for a task that ignores cancellation, and for `to_thread`.
    watchdog = threading.Timer(LEFTOVERS_S, _exit_now)
    try:
        with suppress(asyncio.CancelledError):
            return asyncio.run(watched())
        return None
    finally:
        watchdog.cancel()


def _exit_now() -> None:
    complain("a tool or a service does not stop, so the process ends without it")
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(FINDING)
