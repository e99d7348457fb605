"""Ctrl-C and SIGTERM, for the commands that run an event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from signal import SIGINT, SIGTERM, Signals
from typing import TypeVar

import anyio
from anyio.lowlevel import checkpoint

from orchestrator.runtime.groups import task_group

T = TypeVar("T")


def run_until_signal(work: Callable[[], Awaitable[T]], *signals: Signals) -> T | None:
    """The result of `work`, or None if a signal stopped it: by default, Ctrl-C or SIGTERM.

    Each signal cancels it once, so it can still close its calls and its log. A cancel scope would
    cancel every step of that too.
    """

    async def relay(task: asyncio.Task[object]) -> None:
        with (
            suppress(NotImplementedError),  # On Windows, asyncio cancels on Ctrl-C by itself.
            anyio.open_signal_receiver(*signals or (SIGINT, SIGTERM)) as received,
        ):
            async for _ in received:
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

    with suppress(asyncio.CancelledError):
        return asyncio.run(main())
    return None
