"""A log in a file: a SQLite database or, for reading only, an export."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any

from msgspec import ValidationError, convert, json

from turn_events.log import jsonl
from turn_events.log.address import Address, matching_id
from turn_events.log.lineage import RESUMES, erase_lineage
from turn_events.log.paging import FORGOTTEN, Joined, Page, PagedSession, Table
from turn_events.log.sqlite import forgetting
from turn_events.log.sqlite.file import CLAIM_OF, NotADatabase, ReadOnlyDatabase, changing
from turn_events.log.store import Claims, ListedSession, LogError, SessionInfo

if TYPE_CHECKING:
    from turn_events.log.recording import Sink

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
# The index gives the order.
_JOINED = """
SELECT CAST(group_concat(events, '\n') AS BLOB), max(last_seq), sum(last_seq - first_seq + 1),
    EXISTS (SELECT 1 FROM blocks WHERE session = :key AND last_seq > :until)
FROM blocks INDEXED BY blocks_in_order
WHERE session = (SELECT key FROM sessions WHERE key = :key)
    AND last_seq > :after AND last_seq <= :until
"""
_AUDIO = """
SELECT seq, samples FROM sessions JOIN audio ON session = key
WHERE key = ? AND seq > ? AND NOT audio_forgotten ORDER BY seq
"""
# The user's id is read from the first event, so that there is no second copy to erase.
_CHOSEN = """
SELECT key, id FROM sessions
WHERE (:id IS NULL OR id = :id)
    AND (:days IS NULL OR julianday('now') - julianday(started_at) > :days)
    AND (:user IS NULL OR :user = (
        SELECT json_extract(CAST(events AS TEXT), '$[0].user') FROM blocks
        WHERE session = key ORDER BY last_seq LIMIT 1))
ORDER BY key
"""
_KEYS = "SELECT id, key FROM sessions WHERE id IN (SELECT value FROM json_each(?)) ORDER BY key"
_RESUMING = """
SELECT id, CAST(events AS BLOB) FROM sessions JOIN blocks
    ON blocks.rowid = (SELECT rowid FROM blocks WHERE session = key ORDER BY last_seq LIMIT 1)
WHERE key >= coalesce((SELECT key FROM sessions WHERE id = ?), 0) AND instr(CAST(events AS BLOB), ?)
"""


class FileBackend:
    def __init__(self, address: Address) -> None:
        self.name = str(address)
        self._address = address
        self._database = ReadOnlyDatabase(address)

    def sink(self) -> "Sink":
        from turn_events.log.sqlite.sink import SqliteSink

        path = Path(self._address)
        return SqliteSink(path, partial(erase_lineage, FileBackend(Address(path.absolute()))))

    def sessions(self) -> Sequence[ListedSession]:
        try:
            return [PagedSession(self, *row) for row in self._rows(_IDS, tuple[int, str])]
        except NotADatabase:
            return jsonl.sessions(self._address)

    def candidates(self, prefix: str | None) -> Sequence[ListedSession]:
        return self.sessions()

    def infos(self) -> list[SessionInfo]:
        kind = tuple[str, str, int, int, bool, str, str, bool]
        try:
            return [SessionInfo(*row) for row in self._rows(_INFOS, kind)]
        except NotADatabase:
            return [session.info() for session in jsonl.sessions(self._address)]

    def page(self, table: Table, key: int, after: int, room: int) -> Page:
        sql = _BLOCKS if table == "blocks" else _AUDIO
        return self._database.query(partial(_page, sql, (key, after), room))

    def joined(self, key: int, after: int, until: int) -> Joined:
        place = {"key": key, "after": after, "until": until}
        found: list[Joined] = self._database.query(lambda db: db.execute(_JOINED, place).fetchall())
        return found[0]

    def claims(self) -> Claims:
        try:
            return self._database.query(lambda db: dict(db.execute("SELECT * FROM claims")))
        except NotADatabase:
            return {}

    def stop_action(self, key: str) -> bool:
        with changing(self._address) as db:
            db.execute("PRAGMA synchronous = FULL")
            db.execute("INSERT OR IGNORE INTO claims VALUES (?, 'stop')", (key,))
            return db.execute(CLAIM_OF, (key,)).fetchall() == [("stop",)]

    def choose(self, prefix: str | None, user: str | None, age: timedelta | None) -> dict[int, str]:
        session = None
        if prefix:
            ids = [id for (id,) in self._rows("SELECT id FROM sessions", tuple[str])]
            if (session := matching_id(self._address, ids, prefix)) is None:
                return {}
        user = user and user.encode(errors="replace").decode()
        wanted = {"id": session, "user": user, "days": age / timedelta(days=1) if age else None}
        return self._database.query(lambda db: dict(db.execute(_CHOSEN, wanted)))

    def keys(self, ids: list[str]) -> dict[str, int]:
        return self._database.query(lambda db: dict(db.execute(_KEYS, [json.encode(ids).decode()])))

    def resuming(self, since: str) -> list[tuple[str, bytes]]:
        return self._database.query(lambda db: db.execute(_RESUMING, (since, RESUMES)).fetchall())

    def erase(self, keys: list[int], *, audio_only: bool = False) -> None:
        forgetting.erase(self._address, keys, audio_only=audio_only)

    def _rows(self, sql: str, row: Any) -> Any:
        rows = self._database.query(lambda db: db.execute(sql).fetchall())
        try:
            return convert(rows, list[row], strict=False)
        except ValidationError as error:
            raise LogError(f"{self.name}: the database is damaged ({error})") from None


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
