"""The project's one shield: for work that must not be left half done, such as a commit.

`anyio.CancelScope(shield=True)` is not enough. It holds against anyio's cancellations, but not
against the native `task.cancel()` by which applications, and a loop that is ending, stop us.
`asyncio.shield` lets its caller go before the work is over, and the loop's end still cancels it.
"""

import asyncio
from collections.abc import Coroutine
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import anyio

T = TypeVar("T")

_INSIDE: ContextVar[object] = ContextVar("_INSIDE", default=None)


class ShieldedTask(asyncio.Task[T]):
    """A task that only its own work can cancel, as its deadlines and its task groups do.

    They are told from outsiders by their context, which is a copy of the task's.
    """

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        context = copy_context()
        context.run(_INSIDE.set, self)
        super().__init__(work, context=context)

    def cancel(self, msg: object = None) -> bool:
        return _INSIDE.get() is self and super().cancel(msg)


async def shielded(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` to its end, in a task of its own, and return or raise what it does.

    A caller that is cancelled meanwhile goes on waiting. A native cancellation is then raised in
    place of the result, and anyio's at the caller's next await. To wait in this way for a task
    that is already running, use `await shielded(asyncio.wait([task]))`.
    """
    task = ShieldedTask(work)
    with anyio.CancelScope(shield=True):  # Or anyio would cancel again at each pass of the loop.
        await task
    return task.result()
