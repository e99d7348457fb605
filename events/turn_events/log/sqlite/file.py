"""The layout of a log, how to query one without changing any file, and how to edit one."""

import os
import shutil
import sqlite3
import stat
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from turn_events.base import FORMAT
from turn_events.codec import check_format
from turn_events.log.store import LogError

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"TURN")
LOCK_WAIT_S = 5.0
WAL_HEADER_BYTES = 32
SMALLEST_PAGE_BYTES = 512
AT_REST_S = 2.0
"""A file's time is coarse, so only once it is this old is any later write sure to change it."""
CACHE_KIB = 32_000
"""Calls that overlapped share pages, which the next call will need again."""

# Without secure_delete, the first split of a table leaves copies of its rows behind.
WRITER_SETTINGS = "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"

SCHEMA = f"""
BEGIN IMMEDIATE;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE IF NOT EXISTS sessions (
    key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,
    started_at TEXT NOT NULL, provider TEXT NOT NULL, model TEXT NOT NULL,
    audio_forgotten INTEGER NOT NULL DEFAULT 0);
CREATE TABLE IF NOT EXISTS blocks (
    session INTEGER, first_seq INTEGER, last_seq INTEGER, last_t INTEGER, ended INTEGER,
    events BLOB);
CREATE INDEX IF NOT EXISTS blocks_in_order ON blocks (session, last_seq);
CREATE TABLE IF NOT EXISTS audio (session INTEGER, seq INTEGER, samples BLOB);
CREATE INDEX IF NOT EXISTS audio_in_order ON audio (session, seq);
CREATE TABLE IF NOT EXISTS claims (key TEXT PRIMARY KEY, claim TEXT NOT NULL) WITHOUT ROWID;
CREATE VIEW IF NOT EXISTS events AS
    SELECT sessions.id AS session, json_extract(item.value, '$.seq') AS seq,
        json_extract(item.value, '$.t') AS t, json_extract(item.value, '$.type') AS type,
        item.value AS event
    FROM sessions CROSS JOIN blocks ON blocks.session = sessions.key
        CROSS JOIN json_each(CAST(blocks.events AS TEXT)) AS item;
COMMIT;
"""

CLAIM_OF = "SELECT claim FROM claims WHERE key = ?"

# A quota gives the second, and the -shm the third.
_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")

OPENING = threading.RLock()
"""A process maps a database's -shm once, so a writer must not open beside a read-only mapping."""


class NotADatabase(LogError):
    """The file may still be JSON Lines."""


class EmptyLog(LogError):
    """The file holds nothing yet, so a writer may take it."""


class DiskFull(LogError):
    """A file cannot grow."""


def is_busy(error: sqlite3.Error) -> bool:
    """Whether another connection is in the way for now."""
    return getattr(error, "sqlite_errorname", "").startswith(
        ("SQLITE_BUSY", "SQLITE_PROTOCOL", "SQLITE_READONLY_RECOVERY", "SQLITE_READONLY_CANTINIT")
    )


class ReadOnlyDatabase:
    """Connects anew for each query, so that it holds no lock and sees writers come and go.

    A file at rest is read without locks, so its connection is kept until the file changes.

    Only SQLite opens the file: closing any other descriptor would drop the POSIX locks of a writer
    in this process.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._kept: dict[tuple[int, ...] | None, sqlite3.Connection] = {}
        self.name = os.fspath(path)
        self._path = Path(os.path.realpath(path))
        self._wal = Path(f"{self._path}-wal")
        self._copies: dict[tuple[int, ...], Path] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_kept": {}}

    def __del__(self) -> None:
        self._disconnect()

    def query(self, read: Callable[[sqlite3.Connection], T]) -> T:
        """What `read` finds in a consistent state of the log. It may be called more than once."""
        deadline = time.monotonic() + LOCK_WAIT_S
        try:
            while time.monotonic() < deadline:
                with OPENING:
                    if found := self._try(read):
                        return found[0]
                time.sleep(0.005)
            raise LogError("the database is locked")
        except LogError as error:
            raise type(error)(f"{self.name}: {error}") from None
        except OSError as error:
            raise LogError(f"{self.name}: {error.strerror}") from None

    def _try(self, read: Callable[[sqlite3.Connection], T]) -> tuple[T] | None:
        state = self._state()
        try:
            with ExitStack() as stack:
                found = read(self._kept.get(state) or self._connect(state, stack))
        except (sqlite3.Error, LogError, OSError, UnicodeDecodeError) as error:
            self._disconnect()
            if self._state() != state or (isinstance(error, sqlite3.Error) and is_busy(error)):
                return None
            raise _explained(error) from None
        return (found,) if state is None or self._state() == state else None

    def _connect(self, state: tuple[int, ...] | None, stack: ExitStack) -> sqlite3.Connection:
        self._disconnect()
        db = sqlite3.connect(self._uri(state), uri=True, timeout=0, check_same_thread=False)
        stack.callback(db.close)
        db.execute("BEGIN")
        self._check(db)
        if state and state[0] <= WAL_HEADER_BYTES and time.time() > state[-1] / 1e9 + AT_REST_S:
            db.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
            self._kept[state] = db
            stack.pop_all()
        return db

    def _disconnect(self) -> None:
        while self._kept:
            self._kept.popitem()[1].close()

    def _state(self) -> tuple[int, ...] | None:
        """None if SQLite's locks guard a read. Otherwise a value that any writer would change."""
        file = self._path.stat()
        if not stat.S_ISREG(file.st_mode):
            raise LogError("is a directory" if stat.S_ISDIR(file.st_mode) else "is not a file")
        try:
            wal_bytes = self._wal.stat().st_size
        except FileNotFoundError:
            wal_bytes = 0
        if wal_bytes > WAL_HEADER_BYTES and Path(f"{self._path}-shm").exists():
            return None
        return wal_bytes, file.st_ino, file.st_size, file.st_mtime_ns

    def _uri(self, state: tuple[int, ...] | None) -> str:
        if state is None:
            return f"{self._path.as_uri()}?mode=ro&readonly_shm=1"
        if state[0] <= WAL_HEADER_BYTES:
            return f"{self._path.as_uri()}?mode=ro&immutable=1"
        # SQLite cannot read a -wal without making a -shm beside it, so it is given a private copy.
        if state not in self._copies:
            copy = Path(tempfile.mkdtemp(), "log")
            weakref.finalize(self, shutil.rmtree, copy.parent, ignore_errors=True)
            for suffix in ("-wal", ""):
                shutil.copyfile(f"{self._path}{suffix}", f"{copy}{suffix}")
            self._copies[state] = copy
        return f"{self._copies[state].as_uri()}?mode=ro"

    def _check(self, db: sqlite3.Connection) -> None:
        size = self._path.stat().st_size
        if 0 < size < SMALLEST_PAGE_BYTES:
            raise NotADatabase("is not a log database")
        if _pragma(db, "application_id") != APPLICATION_ID:
            if any(_pragma(db, name) for name in ("schema_version", "application_id")):
                raise LogError("is another program's SQLite database, not a log")
            raise EmptyLog("is empty")
        check_format(_pragma(db, "user_version"))
        if size % _pragma(db, "page_size") and self._state():
            raise LogError("the database is truncated")


@contextmanager
def changing(
    path: str | os.PathLike[str], *, in_place: bool = False
) -> Iterator[sqlite3.Connection]:
    """A connection that may write to a log that exists, beside any that is recording.

    `in_place` needs no disk space, but it must be alone, and a crash can leave a commit half done.
    """
    uri = f"{Path(os.path.realpath(path)).as_uri()}?mode=rw"
    try:
        with ExitStack() as stack:
            with OPENING:
                ReadOnlyDatabase(path).query(lambda db: None)
                db = sqlite3.connect(uri, timeout=LOCK_WAIT_S, isolation_level=None, uri=True)
                stack.callback(db.close)
                if in_place:
                    db.executescript(
                        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = MEMORY"
                    )
                    stack.callback(db.execute, "PRAGMA journal_mode = WAL")
                db.executescript(f"{WRITER_SETTINGS} SELECT count(*) FROM sqlite_master")
            yield db
    except sqlite3.Error as error:
        kind = DiskFull if getattr(error, "sqlite_errorname", "") in _NO_ROOM else LogError
        raise kind(f"{path}: cannot be written ({error})") from None


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


def _explained(error: Exception) -> Exception:
    if isinstance(error, LogError | OSError):
        return error
    code = getattr(error, "sqlite_errorname", "")
    if code == "SQLITE_NOTADB":
        return NotADatabase("is not a log database")
    if code.startswith("SQLITE_CANTOPEN"):
        return LogError("cannot be opened; check its permissions")
    return LogError(f"the database is truncated or damaged ({error})")
