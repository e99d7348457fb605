"""A log in a file: a SQLite database or, for reading only, an export."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from turn_events.log import jsonl
from turn_events.log.address import Address
from turn_events.log.sqlite import forgetting as sqlite_forgetting
from turn_events.log.sqlite import reader as sqlite_reader
from turn_events.log.sqlite.file import CLAIM_OF, NotADatabase, ReadOnlyDatabase, changing
from turn_events.log.store import Claims, ListedSession, SessionInfo

if TYPE_CHECKING:
    from turn_events.log.recording import Sink


class FileBackend:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._database = ReadOnlyDatabase(address)

    def sink(self) -> "Sink":
        from turn_events.log.sqlite.sink import SqliteSink

        return SqliteSink(Path(self._address))

    def sessions(self) -> Sequence[ListedSession]:
        try:
            return sqlite_reader.sessions(self._database)
        except NotADatabase:
            return jsonl.sessions(self._address)

    def candidates(self, prefix: str | None) -> Sequence[ListedSession]:
        return self.sessions()

    def infos(self) -> list[SessionInfo]:
        try:
            return sqlite_reader.infos(self._database)
        except NotADatabase:
            return [session.info() for session in jsonl.sessions(self._address)]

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
        return sqlite_forgetting.choose(self._address, prefix, user, age)

    def erase(self, keys: list[int], *, audio_only: bool = False) -> None:
        sqlite_forgetting.erase(self._address, keys, audio_only=audio_only)
