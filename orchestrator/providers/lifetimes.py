"""How long a provider's connections and background work last."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Self, TypeVar

import anyio

from orchestrator.runtime.tasks import Supervisor
from turn_events.shield import shielded

T = TypeVar("T")

Report = Callable[[T], Awaitable[None]]


def now() -> float:
    """The loop's clock, which may be virtual. A codec is also used with no loop."""
    try:
        return asyncio.get_running_loop().time()
    except RuntimeError:
        return time.monotonic()


class Shared:
    """A service that many sessions may enter at once. The last one to leave closes it."""

    _users = 0

    async def __aenter__(self) -> Self:
        self._users += 1
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        """A cancellation waits until the closing is over."""
        self._users -= 1
        if not self._users:
            await shielded(self._close_if_unused())

    async def _close_if_unused(self) -> None:
        if not self._users:  # Another session may have entered before this task began.
            await self._close()

    async def _close(self) -> None:
        raise NotImplementedError


async def relayed(work: Callable[[Report[T]], Awaitable[None]]) -> AsyncGenerator[T]:
    """Run `work` for ever in a task of its own, yield what it reports and raise what it raises.

    A generator must not yield inside a task group or a deadline, but `work` may report inside
    them. Closing or cancelling the generator cancels `work` and waits for its clean-up.
    """
    sink, source = anyio.create_memory_object_stream[T | Exception]()

    async def run() -> None:
        try:
            await work(sink.send)
        except Exception as error:
            await sink.send(error)

    with sink, source:
        supervisor = Supervisor()
        supervisor.spawn(run())
        try:
            async for item in source:
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            await shielded(supervisor.stop())
