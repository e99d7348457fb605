"""Writing a log to SQLite."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import aiosqlite
import anyio

from turn_events.base import FORMAT, Claim
from turn_events.inputs import SessionStarted
from turn_events.log.recording import Block, Piece, in_thread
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

BUSY_TIMEOUT_S = 1.0
PRIVATE = 0o600


class SqliteSink:
    """Each write is one statement: one hop to the thread, and no lock held while the loop runs."""

    def __init__(self, path: Path, erase: Callable[[list[str]], None]) -> None:
        self._path = path
        self._erase = erase
        self._absolute = path.absolute()
        self._syncing = anyio.Lock()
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
        # Closing checkpoints too, but not beside a reader.
        with suppress(LogError):
            await self._run("PRAGMA wal_checkpoint(PASSIVE)")
        await self._db.close()
        if self._thread:
            self._thread.join()
            if not reserve.is_needed(self._absolute):
                reserve.release(self._absolute)

    async def add_sessions(self, starts: dict[str, SessionStarted]) -> dict[str, int]:
        values = [
            str(value)
            for session, start in starts.items()
            for value in (session, start.started_at, start.provider, start.model)
        ]
        into = "INSERT OR IGNORE INTO sessions (id, started_at, provider, model)"
        rows = await self._run(f"{into} {_values(len(starts), 4)} RETURNING id, key", values)
        return {row[0]: row[1] for row in rows}

    async def add_blocks(self, blocks: Sequence[Block]) -> Collection[int]:
        if await self._insert("blocks", blocks) < len(blocks):
            keys = {block[0].key for block in blocks}
            kept = f"SELECT key FROM sessions WHERE key IN ({_values(len(keys), 1)})"
            with suppress(LogError):  # The rows are in, so the write must not be tried again.
                return keys - {row[0] for row in await self._run(kept, list(keys))}
        return ()

    async def add_audio(self, pieces: Sequence[Piece]) -> None:
        await self._insert("audio", pieces)

    async def sync(self) -> None:
        # SQLite syncs the WAL only in a commit that writes.
        await self._run_synced(f"PRAGMA user_version = {FORMAT}")

    async def claim(self, key: str, session: int) -> Claim:
        take = f"SELECT ?, 'run' WHERE EXISTS ({KEPT['blocks'].format('?')}) RETURNING 1"
        if await self._run_synced(f"INSERT OR IGNORE INTO claims {take}", (key, session)):
            return "ours"
        if rows := await self._run(CLAIM_OF, (key,)):
            return "stopped" if rows[0][0] == "stop" else "taken"
        return "failed"

    async def is_stopped(self, key: str) -> bool:
        return any(row[0] == "stop" for row in await self._run(CLAIM_OF, (key,)))

    async def erase(self, ids: list[str]) -> None:
        await in_thread(partial(self._erase, ids))

    async def _insert(self, table: str, rows: Sequence[Block] | Sequence[Piece]) -> int:
        """How many rows went in. Those of a forgotten session do not."""
        width = len(rows[0])
        values: list[object] = []
        for row in rows:
            values += row
        values[::width] = [row[0].key for row in rows]
        kept = KEPT[table].format("column1")
        sql = (
            f"INSERT INTO {table} SELECT * FROM ({_values(len(rows), width)}) WHERE EXISTS ({kept})"
        )
        with _as_log_error():
            return (await self._db.execute(sql, values)).rowcount

    async def _run_synced(self, sql: str, values: Sequence[object] = ()) -> list[sqlite3.Row]:
        async with self._syncing:
            try:
                await self._run("PRAGMA synchronous = FULL")
                return await self._run(sql, values)
            finally:
                await self._run("PRAGMA synchronous = NORMAL")

    async def _run(self, sql: str, values: Sequence[object] = ()) -> list[sqlite3.Row]:
        with _as_log_error():
            return list(await self._db.execute_fetchall(sql, values))

    def _connect(self) -> sqlite3.Connection:
        self._thread = threading.current_thread()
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


@contextmanager
def _as_log_error() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, ValueError) as error:  # ValueError: the connection is not open.
        raise LogError(str(error)) from None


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
