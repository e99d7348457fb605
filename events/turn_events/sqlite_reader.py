"""The sessions of a log database."""

from collections.abc import Iterator
from functools import cached_property, partial
from sqlite3 import Connection
from typing import Any

from msgspec import ValidationError, convert

from turn_events.base import Event
from turn_events.codec import decode_block
from turn_events.inputs import SessionStarted
from turn_events.sqlite_file import ReadOnlyDatabase
from turn_events.store import LogError, SessionInfo

PAGE_BYTES = 1 << 20

_HAS_BLOCKS = "EXISTS (SELECT 1 FROM blocks WHERE session = key)"
_IDS = f"SELECT key, CAST(id AS TEXT) FROM sessions WHERE {_HAS_BLOCKS} ORDER BY key"
_INFOS = """
SELECT id, started_at, last_seq + 1, last_t, ended, provider, model,
    NOT audio_forgotten AND EXISTS (SELECT 1 FROM audio WHERE session = key)
FROM sessions JOIN blocks
    ON blocks.rowid = (SELECT rowid FROM blocks WHERE session = key ORDER BY last_seq DESC LIMIT 1)
ORDER BY key
"""
# `_rows` relies on the first column being the position, and the last the payload.
_BLOCKS = """
SELECT last_seq, first_seq, CAST(events AS BLOB) FROM blocks
WHERE session = ? AND last_seq > ? ORDER BY last_seq
"""
_AUDIO = """
SELECT seq, samples FROM sessions JOIN audio ON session = key
WHERE key = ? AND seq > ? AND NOT audio_forgotten ORDER BY seq
"""


class SqliteSession:
    """One call in a database, which may still be growing."""

    def __init__(self, database: ReadOnlyDatabase, key: int, session: str) -> None:
        self.id = session
        self._database = database
        self._key = key

    @cached_property
    def start(self) -> SessionStarted:
        match next(self._blocks(-1, page_bytes=1), None):
            case [SessionStarted() as start, *_]:
                return start
        raise self._error("damaged: it does not begin with session_started")

    def blocks(self, after: int = -1) -> Iterator[list[Event]]:
        return self._blocks(max(after, -1), PAGE_BYTES)

    def samples(self) -> Iterator[tuple[int, bytes]]:
        return self._rows(_AUDIO, -1, PAGE_BYTES)

    def _blocks(self, after: int, page_bytes: int) -> Iterator[list[Event]]:
        for last, first, data in self._rows(_BLOCKS, after, page_bytes):
            if first > after + 1:
                raise self._error(f"damaged: events {after + 1} to {first - 1} are missing")
            try:
                events = decode_block(data)
            except LogError as error:
                raise self._error(f"events {first} to {last}: {error}") from None
            yield events if first > after else events[after + 1 - first :]
            after = last

    def _rows(self, sql: str, after: int, page_bytes: int) -> Iterator[Any]:
        more = True
        while more:
            rows, more = self._database.query(partial(_page, sql, (self._key, after), page_bytes))
            yield from rows
            after = rows[-1][0] if rows else after

    def _error(self, cause: str) -> LogError:
        return LogError(f"{self._database.name}: session {self.id}: {cause}")


def sessions(database: ReadOnlyDatabase) -> list[SqliteSession]:
    rows = database.query(lambda db: db.execute(_IDS).fetchall())
    return [SqliteSession(database, *row) for row in _typed(database, rows, tuple[int, str])]


def infos(database: ReadOnlyDatabase) -> list[SessionInfo]:
    rows = database.query(lambda db: db.execute(_INFOS).fetchall())
    kind = tuple[str, str, int, int, bool, str, str, bool]
    return [SessionInfo(*row) for row in _typed(database, rows, kind)]


def _typed(database: ReadOnlyDatabase, rows: list[Any], row: Any) -> Any:
    try:
        return convert(rows, list[row], strict=False)
    except ValidationError as error:
        raise LogError(f"{database.name}: the database is damaged ({error})") from None


def _page(sql: str, place: tuple[int, int], room: int, db: Connection) -> tuple[list[Any], bool]:
    """About `room` bytes of rows, and whether there may be more."""
    if not db.execute("SELECT 1 FROM sessions WHERE key = ?", place[:1]).fetchone():
        raise LogError("the session has been forgotten")
    rows, position = [], place[1]
    for row in db.execute(sql, place):
        if not (type(row[0]) is type(row[-2]) is int and type(row[-1]) is bytes):
            raise LogError(f"the database is damaged after event {position}")
        if row[0] <= position:
            raise LogError(f"the database is damaged: event {position} is repeated")
        rows.append(row)
        position = row[0]
        room -= len(row[-1])
        if room <= 0:
            return rows, True
    return rows, False
