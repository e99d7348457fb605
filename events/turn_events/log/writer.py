"""Opening a log for writing."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from datetime import timedelta
from functools import partial
from os import PathLike
from pathlib import Path

import anyio

from turn_events.log.address import Address
from turn_events.log.backends import backend_at
from turn_events.log.editor import forget
from turn_events.log.group_commit import GroupCommit
from turn_events.log.recording import Sink, logger
from turn_events.log.store import Log, LogError
from turn_events.log.waiting import in_thread
from turn_events.shield import shielded

RETENTION_INTERVAL_S = 3600


@asynccontextmanager
async def open_log(
    path: str | PathLike[str], *, audio: bool = False, retention: timedelta | None = None
) -> AsyncIterator[Log]:
    """Open or create a log, in a file or at a `postgresql://` URL.

    `audio` stores samples as well as events. Calls that began longer ago than `retention` are
    forgotten now, and then every hour. A sweep that fails goes to the `turn_events` logger.

    Pass a URL as a `str`, since a `Path` mangles it. It is libpq's, so the `PG*` variables and
    `?sslmode=verify-full` work. Percent-encode any `@`, `/`, `?`, `%` or `&` in a value. Messages
    never show its password or query. Of several hosts, writing takes the first that can be written,
    and reading the first that answers, which may be a replica that lags. `target_session_attrs`
    decides for both.

    Entering raises `LogError` if the place cannot be written or holds something else. Leaving
    commits everything. If anything was not kept, it raises `LogError`, unless another exception
    is already on its way. A cancellation waits for the opening or the leaving to end, and no task
    or thread is left, except one that a hung disk holds.
    """
    address = Address(path)
    if retention is not None and retention <= timedelta():
        raise LogError(f"{address}: retention must be more than zero")
    sink = backend_at(address).sink()
    log = GroupCommit(str(address), sink, audio=audio)
    try:
        await shielded(sink.open())
        async with _retaining(address, retention) if retention else nullcontext():
            yield log
    finally:
        await shielded(_close(log, sink))
    if log.first_loss:
        raise LogError(log.first_loss)


async def _close(log: GroupCommit, sink: Sink) -> None:
    try:
        await log.close()
    finally:
        await sink.close()


@asynccontextmanager
async def _retaining(address: Address, retention: timedelta) -> AsyncIterator[None]:
    path = address if address.url else Path(address).absolute()

    async def sweep() -> None:
        try:
            await in_thread(partial(forget, path, older_than=retention))
        except LogError as error:
            logger.error("retention: %s", error)

    async def keep_sweeping() -> None:
        while True:
            await anyio.sleep(RETENTION_INTERVAL_S)
            await shielded(sweep())

    await shielded(sweep())
    # A task group would wrap the exceptions of the caller's block, and tie the log to its task.
    sweeper = asyncio.create_task(keep_sweeping())
    try:
        yield
    finally:
        sweeper.cancel()
        await shielded(asyncio.wait([sweeper]))
