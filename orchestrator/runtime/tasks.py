"""The project's one supervisor for users' code. Its one shield is `turn_events.shield`."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from contextvars import copy_context
from typing import Any, TypeVar

import anyio

from turn_events.threads import DaemonThread

logger = logging.getLogger("orchestrator")

GRACE_S = 0.5
GIVE_UP_S = 2.0
QUICK_S = 1.0
"""How long a virtual clock stands still for a plain function."""

T = TypeVar("T")

Work = Coroutine[Any, Any, None]


class Supervisor:
    """Runs code that we cannot trust to stop: users' services, tools and devices.

    A task group will not do. It waits for ever for a task that swallows its cancellation, and
    cancels it again at every await, which would cut short a clean-up written for plain asyncio.

    Each task gets the context variables of whoever made the supervisor. Whoever sets a task off
    may be serving another call.
    """

    def __init__(self) -> None:
        # Not a set: they are cancelled in the order in which they began, so a simulation repeats.
        self._running: dict[asyncio.Task[None], Work] = {}
        self._context = copy_context()

    def spawn(self, work: Work) -> asyncio.Task[None]:
        """`work` begins only after this has returned, so the caller can register the task first."""
        task = asyncio.create_task(self._run(work), context=self._context.copy())
        self._running[task] = work
        # A task that is cancelled before its first step never awaits its work.
        task.add_done_callback(lambda task: self._running.pop(task).close())
        return task

    async def _run(self, work: Work) -> None:
        if asyncio.current_task() not in self._running:  # An eager factory runs us inside `spawn`.
            await anyio.sleep(0)
        await work

    async def stop(self) -> None:
        """Cancel every task, and again after each `GRACE_S`. After `GIVE_UP_S`, leave the rest."""
        with anyio.move_on_after(GIVE_UP_S):
            while self._running:
                for task in self._running:
                    task.cancel()
                await asyncio.wait(self._running, timeout=GRACE_S)
        if self._running:
            logger.error("%d tasks ignore cancellation and are left behind", len(self._running))


async def enter_services(stack: AsyncExitStack, services: Iterable[object]) -> None:
    """Enter those that are async context managers."""
    for service in services:
        if isinstance(service, AbstractAsyncContextManager):
            await stack.enter_async_context(service)


async def close_stream(stream: AsyncIterator[object]) -> None:
    """Close what a service returned, which need not be a generator. Its errors are dropped."""
    if close := getattr(stream, "aclose", None):
        with suppress(Exception):
            await close()


async def in_thread(work: Callable[[], T]) -> T:
    """A thread of its own: in a shared pool, work that hangs would hold up other calls."""
    thread = DaemonThread("user code", QUICK_S)
    done = asyncio.get_running_loop().run_in_executor(thread, copy_context().run, work)
    thread.shutdown(wait=False)
    return await done
