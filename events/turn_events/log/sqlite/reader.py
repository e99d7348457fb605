"""The sessions of a log database."""

from functools import partial
from sqlite3 import Connection
from typing import Any

from msgspec import ValidationError, convert

from turn_events.log.paging import FORGOTTEN, Page, PagedSession, Table
from turn_events.log.sqlite.file import ReadOnlyDatabase
from turn_events.log.store import LogError, SessionInfo

_HAS_BLOCKS = "EXISTS (SELECT 1 FROM blocks WHERE session = key)"
_IDS = f"SELECT key, CAST(id AS TEXT) FROM sessions WHERE {_HAS_BLOCKS} ORDER BY key"
_INFOS = """
SELECT id, started_at, last_seq + 1, last_t, ended, provider, model,
    NOT audio_forgotten AND EXISTS (SELECT 1 FROM audio WHERE session = key)
FROM sessions JOIN blocks
    ON blocks.rowid = (SELECT rowid FROM blocks WHERE session = key ORDER BY last_seq DESC LIMIT 1)
ORDER BY key
"""
# `_page` relies on the first column being the position, and the last the payload.
_BLOCKS = """
SELECT last_seq, first_seq, CAST(events AS BLOB) FROM blocks
WHERE session = ? AND last_seq > ? ORDER BY last_seq
"""
_AUDIO = """
SELECT seq, samples FROM sessions JOIN audio ON session = key
WHERE key = ? AND seq > ? AND NOT audio_forgotten ORDER BY seq
"""


class _Pages:
    def __init__(self, database: ReadOnlyDatabase) -> None:
        self.name = database.name
        self._database = database

    def page(self, table: Table, key: int, after: int, room: int) -> Page:
        sql = _BLOCKS if table == "blocks" else _AUDIO
        return self._database.query(partial(_page, sql, (key, after), room))


def sessions(database: ReadOnlyDatabase) -> list[PagedSession]:
    rows, pages = database.query(lambda db: db.execute(_IDS).fetchall()), _Pages(database)
    return [PagedSession(pages, *row) for row in _typed(database, rows, tuple[int, str])]


def infos(database: ReadOnlyDatabase) -> list[SessionInfo]:
    rows = database.query(lambda db: db.execute(_INFOS).fetchall())
    kind = tuple[str, str, int, int, bool, str, str, bool]
    return [SessionInfo(*row) for row in _typed(database, rows, kind)]


def _typed(database: ReadOnlyDatabase, rows: list[Any], row: Any) -> Any:
    try:
        return convert(rows, list[row], strict=False)
    except ValidationError as error:
        raise LogError(f"{database.name}: the database is damaged ({error})") from None


def _page(sql: str, place: tuple[int, int], room: int, db: Connection) -> Page:
    """About `room` bytes of rows, and whether there may be more."""
    if not db.execute("SELECT 1 FROM sessions WHERE key = ?", place[:1]).fetchone():
        raise LogError(FORGOTTEN)
    rows, position = [], place[1]
    for row in db.execute(sql, place):
        last, payload = row[0], row[-1]
        if not (type(last) is type(row[-2]) is int and type(payload) is bytes):
            raise LogError(f"the database is damaged after event {position}")
        if last <= position:
            raise LogError(f"the database is damaged: event {position} is repeated")
        rows.append(row)
        position = last
        room -= len(payload)
        if room <= 0:
            return rows, True
    return rows, False
