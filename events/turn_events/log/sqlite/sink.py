"""Writing a log to SQLite."""

import os
import sqlite3
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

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
from turn_events.log.waiting import Hung, StoreThread, in_thread

T = TypeVar("T")

BUSY_TIMEOUT_S = 1.0
HUNG_S = 10.0
OLDEST_SQLITE = (3, 32)
"""Before it, a statement takes only 999 values."""
PRIVATE = 0o600


class SqliteSink:
    """Each write is one hop to the thread, and no lock is held while the loop runs."""

    def __init__(self, path: Path, erase: Callable[[list[str]], None]) -> None:
        self._path = path
        self._erase = erase
        self._writer = _Writer(path)
        self._thread = StoreThread(HUNG_S)

    async def open(self) -> None:
        try:
            await self._thread.run(self._writer.open)
        except OSError as error:
            raise LogError(f"{self._path}: cannot be written ({error.strerror})") from None
        except sqlite3.Error as error:
            raise LogError(f"{self._path}: cannot be written ({error})") from None
        except Hung as error:
            raise LogError(f"{self._path}: {error}") from None

    async def close(self) -> None:
        with suppress(Hung):  # What was not committed has been reported.
            await self._thread.close(self._writer.close)

    async def add_sessions(self, starts: dict[str, SessionStarted]) -> dict[str, int]:
        keys = await self._run(self._writer.add_sessions, starts)
        self._writer.unconfirmed_keys = {}
        return keys

    async def add_blocks(self, blocks: Sequence[Block]) -> Collection[int]:
        if await self._run(self._writer.insert, "blocks", blocks) < len(blocks):
            with suppress(LogError):  # The rows are in, so the write need not be tried again.
                return await self._run(self._writer.forgotten, {it[0].key for it in blocks})
        return ()

    async def add_audio(self, pieces: Sequence[Piece]) -> None:
        await self._run(self._writer.insert, "audio", pieces)

    async def sync(self) -> None:
        # SQLite syncs the WAL only in a commit that writes.
        await self._run(self._writer.synced, f"PRAGMA user_version = {FORMAT}")

    async def claim(self, key: str, session: int) -> Claim:
        take = f"SELECT ?, 'run' WHERE EXISTS ({KEPT['blocks'].format('?')})"
        if await self._run(
            self._writer.synced, f"INSERT OR IGNORE INTO claims {take}", key, session
        ):
            return "ours"
        if claim := await self._run(self._writer.claim_of, key):
            return "stopped" if claim == "stop" else "taken"
        return "failed"

    async def is_stopped(self, key: str) -> bool:
        return await self._run(self._writer.claim_of, key) == "stop"

    async def erase(self, ids: list[str]) -> None:
        await in_thread(partial(self._erase, ids))

    async def _run(self, work: Callable[..., T], *args: object) -> T:
        try:
            return await self._thread.run(partial(work, *args))
        except (sqlite3.Error, ValueError) as error:  # ValueError: text that is not Unicode.
            raise LogError(str(error)) from None


class _Writer:
    """The thread's side. A write that hung may yet succeed, and its rows are then offered again."""

    _db: sqlite3.Connection

    def __init__(self, path: Path) -> None:
        self.unconfirmed_keys: dict[str, int] = {}
        self._path = path
        self._absolute = path.absolute()
        self._last_written: dict[str, set[tuple[int, int]]] = {table: set() for table in KEPT}
        self._closing = ExitStack()

    def open(self) -> None:
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            found = sqlite3.sqlite_version
            raise sqlite3.NotSupportedError(f"this Python has SQLite {found}; 3.32 is needed")
        with OPENING:
            is_new = _take(self._path)
            self._db = sqlite3.connect(
                self._absolute, timeout=BUSY_TIMEOUT_S, isolation_level=None, cached_statements=32
            )
            self._closing.callback(self._release_reserve)
            self._closing.callback(self._db.close)
            _prepare(self._db, SCHEMA if is_new else "SELECT count(*) FROM sqlite_master")
        # Closing checkpoints too, but not beside a reader.
        self._closing.callback(self._db.execute, "PRAGMA wal_checkpoint(PASSIVE)")
        reserve.set_aside(self._absolute)

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._closing.close()

    def add_sessions(self, starts: dict[str, SessionStarted]) -> dict[str, int]:
        values = [
            str(value)
            for session, start in starts.items()
            for value in (session, start.started_at, start.provider, start.model)
        ]
        into = "INSERT OR IGNORE INTO sessions (id, started_at, provider, model)"
        with self._db as db:  # RETURNING would do, but it needs SQLite 3.35.
            db.execute("BEGIN IMMEDIATE")
            added = db.execute(f"{into} {_values(len(starts), 4)}", values).rowcount
            keys = dict(
                db.execute("SELECT id, key FROM sessions ORDER BY key DESC LIMIT ?", [added])
            )
        self.unconfirmed_keys |= keys
        return dict(self.unconfirmed_keys)

    def insert(self, table: str, rows: Sequence[Block] | Sequence[Piece]) -> int:
        """How many rows went in. Those of a forgotten session do not."""
        width, written, count = len(rows[0]), self._last_written[table], 0
        values: list[object] = []
        for row in rows:
            if (row[0].key, row[1]) not in written:
                values += row[0].key, *row[1:]
        if values:
            new, kept = _values(len(values) // width, width), KEPT[table].format("column1")
            sql = f"INSERT INTO {table} SELECT * FROM ({new}) WHERE EXISTS ({kept})"
            count = self._db.execute(sql, values).rowcount
        self._last_written[table] = {(row[0].key, row[1]) for row in rows}
        return count

    def forgotten(self, keys: set[int]) -> set[int]:
        kept = f"SELECT key FROM sessions WHERE key IN ({_values(len(keys), 1)})"
        return keys - {key for (key,) in self._db.execute(kept, list(keys))}

    def synced(self, sql: str, *values: object) -> int:
        self._db.execute("PRAGMA synchronous = FULL")
        try:
            return self._db.execute(sql, values).rowcount
        finally:
            self._db.execute("PRAGMA synchronous = NORMAL")

    def claim_of(self, key: str) -> str:
        return "".join(claim for (claim,) in self._db.execute(CLAIM_OF, (key,)))

    def _release_reserve(self) -> None:
        if not reserve.is_needed(self._absolute):
            reserve.release(self._absolute)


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
