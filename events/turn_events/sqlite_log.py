"""Writing a log to SQLite."""

import os
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiosqlite

from turn_events.base import FORMAT
from turn_events.group_commit import Block, GroupCommit, Piece, Uninterrupted
from turn_events.inputs import SessionStarted
from turn_events.sqlite_file import (
    LOCK_WAIT_S,
    OPENING,
    SCHEMA,
    EmptyLog,
    ReadOnlyDatabase,
    is_busy,
)
from turn_events.store import Log, LogError

BUSY_TIMEOUT_S = 1.0
PRIVATE = 0o600


@asynccontextmanager
async def open_log(path: str | os.PathLike[str], *, audio: bool = False) -> AsyncIterator[Log]:
    """Open or create a log. `audio` stores samples as well as events.

    Leaving commits everything, and a cancellation waits for that. If anything was not kept, leaving
    raises `LogError`, unless another exception is already on its way.
    """
    sink = _SqliteSink(Path(path))
    log = GroupCommit(os.fspath(path), sink, audio=audio)
    try:
        await Uninterrupted(sink.open())
        yield log
    finally:
        await Uninterrupted(_close(log, sink))
    if log.first_loss:
        raise LogError(log.first_loss)


async def _close(log: GroupCommit, sink: "_SqliteSink") -> None:
    try:
        await log.close()
    finally:
        await sink.close()


class _SqliteSink:
    """Each write is one statement: one hop to the thread, and no lock held while the loop runs."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._db = aiosqlite.Connection(self._connect, iter_chunk_size=1)
        self._thread: threading.Thread | None = None

    async def open(self) -> None:
        try:
            await self._db
        except OSError as error:
            raise LogError(f"{self._path}: cannot be written ({error.strerror})") from None
        except sqlite3.Error as error:
            raise LogError(f"{self._path}: cannot be written ({error})") from None

    async def close(self) -> None:
        # Closing checkpoints too, but not beside a reader. ValueError: it never opened.
        with suppress(LogError, ValueError):
            await self._run("PRAGMA wal_checkpoint(PASSIVE)")
        await self._db.close()
        if self._thread:
            self._thread.join()

    async def add_sessions(self, starts: dict[str, SessionStarted]) -> dict[str, int]:
        values = [
            str(value)
            for session, start in starts.items()
            for value in (session, start.started_at, start.provider, start.model)
        ]
        into = "INSERT OR IGNORE INTO sessions (id, started_at, provider, model)"
        rows = await self._run(f"{into} {_values(len(starts), 4)} RETURNING id, key", values)
        return {row[0]: row[1] for row in rows}

    async def add_blocks(self, blocks: Sequence[Block]) -> None:
        await self._insert("blocks", blocks)

    async def add_audio(self, pieces: Sequence[Piece]) -> None:
        await self._insert("audio", pieces)

    async def sync(self) -> None:
        await self._run("PRAGMA synchronous = FULL")
        try:
            # SQLite syncs the WAL only in a commit that writes.
            await self._run(f"PRAGMA user_version = {FORMAT}")
        finally:
            await self._run("PRAGMA synchronous = NORMAL")

    async def _insert(self, table: str, rows: Sequence[Block] | Sequence[Piece]) -> None:
        width = len(rows[0])
        values: list[object] = []
        for row in rows:
            values += row
        values[::width] = [row[0].key for row in rows]
        await self._run(f"INSERT INTO {table} {_values(len(rows), width)}", values)

    async def _run(self, sql: str, values: Sequence[object] = ()) -> Iterable[sqlite3.Row]:
        try:
            return await self._db.execute_fetchall(sql, values)
        except sqlite3.Error as error:
            raise LogError(str(error)) from None

    def _connect(self) -> sqlite3.Connection:
        self._thread = threading.current_thread()
        with OPENING:
            is_new = _claim(self._path)
            db = sqlite3.connect(
                self._path.absolute(), BUSY_TIMEOUT_S, isolation_level=None, cached_statements=32
            )
            try:
                _prepare(db, SCHEMA if is_new else "SELECT count(*) FROM sqlite_master")
            except sqlite3.Error:
                db.close()
                raise
        return db


def _values(rows: int, width: int) -> str:
    return "VALUES " + ",".join([f"({','.join('?' * width)})"] * rows)


def _claim(path: Path) -> bool:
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
            db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {script}")
            return
        except sqlite3.Error as error:
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.005)
