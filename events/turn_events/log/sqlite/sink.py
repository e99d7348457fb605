"""Writing a log to SQLite."""

import os
import sqlite3
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import aiosqlite

from turn_events.base import FORMAT, Claim
from turn_events.inputs import SessionStarted
from turn_events.log.recording import Block, Piece
from turn_events.log.sqlite import reserve
from turn_events.log.sqlite.file import (
    CLAIM_OF,
    LOCK_WAIT_S,
    OPENING,
    SCHEMA,
    WRITER_SETTINGS,
    EmptyLog,
    ReadOnlyDatabase,
    is_busy,
)
from turn_events.log.sqlite.forgetting import KEPT
from turn_events.log.store import LogError
from turn_events.log.waiting import Hung, StoreQueue, in_thread
from turn_events.threads import DaemonThread

T = TypeVar("T")

BUSY_TIMEOUT_S = 1.0
HUNG_S = 10.0
OLDEST_SQLITE = (3, 32)
"""Before it, a statement takes only 999 values."""
PRIVATE = 0o600


class SqliteSink:
    """Each write is one statement, so no lock is held while the loop runs.

    A write that hung may yet succeed, and its rows are then offered again.
    """

    def __init__(self, path: Path, erase: Callable[[list[str]], None]) -> None:
        self._path = path
        self._absolute = path.absolute()
        self._erase = erase
        self._queue = StoreQueue(HUNG_S)
        self._thread: threading.Thread | None = None
        self._syncs = False
        self._unconfirmed_keys: dict[str, int] = {}
        self._last_written: dict[str, set[tuple[int, int]]] = {table: set() for table in KEPT}
        # A thread is a daemon if its maker is, and aiosqlite's must not keep the process alive.
        with DaemonThread("turn_events", HUNG_S) as maker:
            self._db = maker.submit(aiosqlite.Connection, self._connect, 1).result()

    async def open(self) -> None:
        try:
            await self._queue.run(lambda: self._db)
        except OSError as error:
            raise LogError(f"{self._path}: cannot be written ({error.strerror})") from None
        except sqlite3.Error as error:
            raise LogError(f"{self._path}: cannot be written ({error})") from None
        except Hung as error:
            raise LogError(f"{self._path}: {error}") from None

    async def close(self) -> None:
        with suppress(LogError):  # Closing checkpoints too, but not beside a reader.
            await self._run(self._db.execute_fetchall, "PRAGMA wal_checkpoint(PASSIVE)")
        try:
            await self._queue.run(self._db.close)
        except Hung:  # What was not committed has been reported.
            self._db.stop()
            self._queue.abandon()
            return
        if self._thread is not None:
            self._thread.join()
            if not reserve.is_needed(self._absolute):
                reserve.release(self._absolute)

    async def add_sessions(self, starts: dict[str, SessionStarted]) -> dict[str, int]:
        await self._run(self._add_sessions, starts)
        keys, self._unconfirmed_keys = self._unconfirmed_keys, {}
        return keys

    async def add_blocks(self, blocks: Sequence[Block]) -> Collection[int]:
        if await self._run(self._insert, "blocks", blocks) < len(blocks):
            keys = {block[0].key for block in blocks}
            kept = f"SELECT key FROM sessions WHERE key IN ({_values(len(keys), 1)})"
            with suppress(LogError):  # The rows are in, so the write need not be tried again.
                rows = await self._run(self._db.execute_fetchall, kept, list(keys))
                return keys - {row[0] for row in rows}
        return ()

    async def add_audio(self, pieces: Sequence[Piece]) -> None:
        await self._run(self._insert, "audio", pieces)

    async def sync(self) -> None:
        # SQLite syncs the WAL only in a commit that writes.
        await self._run(self._write, f"PRAGMA user_version = {FORMAT}", (), True)

    async def claim(self, key: str, session: int) -> Claim:
        take = f"SELECT ?, 'run' WHERE EXISTS ({KEPT['blocks'].format('?')})"
        sql = f"INSERT OR IGNORE INTO claims {take}"
        if (await self._run(self._write, sql, (key, session), True)).rowcount:
            return "ours"
        if claim := await self._claim_of(key):
            return "stopped" if claim == "stop" else "taken"
        return "failed"

    async def is_stopped(self, key: str) -> bool:
        return await self._claim_of(key) == "stop"

    async def erase(self, ids: list[str]) -> None:
        await in_thread(partial(self._erase, ids))

    async def _claim_of(self, key: str) -> str:
        rows = await self._run(self._db.execute_fetchall, CLAIM_OF, (key,))
        return "".join(row[0] for row in rows)

    async def _run(self, work: Callable[..., Awaitable[T]], *args: object) -> T:
        try:
            return await self._queue.run(partial(work, *args))
        except (sqlite3.Error, ValueError) as error:  # ValueError: it is closed, or bad text.
            raise LogError(str(error)) from None

    # Jobs of the queue

    async def _write(
        self, sql: str, values: Sequence[object], syncs: bool = False
    ) -> aiosqlite.Cursor:
        if syncs != self._syncs:
            await self._db.execute(f"PRAGMA synchronous = {'FULL' if syncs else 'NORMAL'}")
            self._syncs = syncs
        return await self._db.execute(sql, values)

    async def _add_sessions(self, starts: dict[str, SessionStarted]) -> None:
        values = [
            str(value)
            for session, start in starts.items()
            for value in (session, start.started_at, start.provider, start.model)
        ]
        into = "INSERT OR IGNORE INTO sessions (id, started_at, provider, model)"
        added = await self._write(f"{into} {_values(len(starts), 4)}", values)
        # RETURNING would do, but it needs SQLite 3.35.
        newest = "SELECT id, key FROM sessions WHERE key <= ? ORDER BY key DESC LIMIT ?"
        rows = await self._db.execute_fetchall(newest, (added.lastrowid, added.rowcount))
        self._unconfirmed_keys |= {row[0]: row[1] for row in rows if row[0] in starts}

    async def _insert(self, table: str, rows: Sequence[Block] | Sequence[Piece]) -> int:
        """How many rows went in. Those of a forgotten session do not."""
        width, written, count = len(rows[0]), self._last_written[table], 0
        values: list[object] = []
        for row in rows:
            if (row[0].key, row[1]) not in written:
                values += row[0].key, *row[1:]
        if values:
            new, kept = _values(len(values) // width, width), KEPT[table].format("column1")
            sql = f"INSERT INTO {table} SELECT * FROM ({new}) WHERE EXISTS ({kept})"
            count = (await self._write(sql, values)).rowcount
        self._last_written[table] = {(row[0].key, row[1]) for row in rows}
        return count

    def _connect(self) -> sqlite3.Connection:
        self._thread = threading.current_thread()
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            found = sqlite3.sqlite_version
            raise sqlite3.NotSupportedError(f"this Python has SQLite {found}; 3.32 is needed")
        with OPENING:
            is_new = _take(self._path)
            db = sqlite3.connect(
                self._absolute, timeout=BUSY_TIMEOUT_S, isolation_level=None, cached_statements=32
            )
            try:
                _prepare(db, SCHEMA if is_new else "SELECT count(*) FROM sqlite_master")
            except sqlite3.Error:
                db.close()
                raise
        reserve.set_aside(self._absolute)
        return db


def _values(rows: int, width: int) -> str:
    return "VALUES " + ",".join([f"({','.join('?' * width)})"] * rows)


def _take(path: Path) -> bool:
    """Make sure that the file is a log that may be written. True if it has no tables yet."""
    if not path.exists():
        path.touch(PRIVATE)
    try:
        ReadOnlyDatabase(path).query(lambda db: None)
    except EmptyLog:
        path.chmod(PRIVATE)  # SQLite gives the -wal and -shm the same mode.
        return True
    if not os.access(path, os.W_OK):
        raise LogError(f"{path}: is read-only")
    return False


def _prepare(db: sqlite3.Connection, script: str) -> None:
    # A change of journal mode does not wait for a lock by itself.
    deadline = time.monotonic() + LOCK_WAIT_S
    while True:
        try:
            db.executescript(f"PRAGMA journal_mode = WAL; {WRITER_SETTINGS} {script}")
            return
        except sqlite3.Error as error:
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.005)
