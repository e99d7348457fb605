"""Task groups for our own code. Users' code runs under the supervisor of `tasks`."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """anyio's, but it raises its first error as it is, so that a plain `except` catches it."""
    try:
        async with anyio.create_task_group() as group:
            yield group
    except BaseExceptionGroup as errors:
        first = errors.exceptions[0]
        raise first from first.__cause__


async def first_of(*works: Awaitable[object]) -> None:
    """Run all until one returns or raises, and then cancel the rest and wait for them."""

    async def run(work: Awaitable[object]) -> None:
        await work
        group.cancel_scope.cancel()

    async with task_group() as group:
        for work in works:
            group.start_soon(run, work)
