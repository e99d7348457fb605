"""A log in PostgreSQL: reading it, stopping actions and forgetting."""

import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from turn_events.log.address import Address, matching_id
from turn_events.log.lineage import RESUMES, erase_lineage
from turn_events.log.paging import FORGOTTEN, Joined, Page, PagedSession, Table
from turn_events.log.postgres.connection import Connection, Server, fetch, storable
from turn_events.log.postgres.schema import check_log
from turn_events.log.postgres.sink import CLAIM_OF, PostgresSink
from turn_events.log.store import Claims, LogError, SessionInfo

T = TypeVar("T")

PAGE_ROWS = 2000
SILENCE_S = 60.0
"""Longer than a sink's, since listing or deleting much is slow even on a sound server."""

_IDS = "SELECT key, id FROM sessions WHERE (SELECT true FROM blocks WHERE session = key LIMIT 1)"
_BEGINS = "starts_with(lower(id), lower(%s))"
_INFOS = """
SELECT id, started_at, last_seq + 1, last_t, ended, provider, model,
    (SELECT true FROM audio WHERE session = key LIMIT 1) IS NOT NULL
FROM sessions, LATERAL (
    SELECT last_seq, last_t, ended FROM blocks WHERE session = key ORDER BY last_seq DESC LIMIT 1
) AS last
ORDER BY ordinal
"""
_RESUMING = """
SELECT id, events FROM sessions, LATERAL (
    SELECT events FROM blocks WHERE session = key ORDER BY last_seq LIMIT 1
) AS first
WHERE ordinal >= coalesce((SELECT ordinal FROM sessions WHERE id = %s), 0)
    AND position(%s IN events) > 0
"""
# A session with no more rows gives one of nulls, and a forgotten one gives none.
_PAGE = """
SELECT {columns} FROM sessions LEFT JOIN LATERAL (
    SELECT *, sum(length({data})) OVER (ORDER BY {seq} ROWS UNBOUNDED PRECEDING) AS bytes
    FROM {table} WHERE session = key AND {seq} > %s ORDER BY {seq} LIMIT %s
) AS page ON bytes - length({data}) < %s
WHERE key = %s ORDER BY {seq}
"""
_JOINED = """
SELECT string_agg(events, decode('0a', 'hex') ORDER BY last_seq), max(last_seq),
    sum(last_seq - first_seq + 1)::bigint,
    EXISTS (SELECT FROM blocks WHERE session = %s AND last_seq > %s)
FROM blocks WHERE session = %s AND last_seq > %s AND last_seq <= %s
"""
_PAGES = {
    "blocks": _PAGE.format(
        table="blocks", columns="last_seq, first_seq, events", seq="last_seq", data="events"
    ),
    "audio": _PAGE.format(table="audio", columns="seq, samples", seq="seq", data="samples"),
}


class PostgresBackend:
    """It creates nothing: only its sink does. Its connections close when it is dropped."""

    def __init__(self, address: Address) -> None:
        self.name = str(address)
        self._address = address
        self._any = Server(address, check_log, "any", SILENCE_S)
        self._primary = Server(address, check_log, "read-write", SILENCE_S)

    def sink(self) -> PostgresSink:
        address = self._address
        return PostgresSink(address, lambda ids: erase_lineage(PostgresBackend(address), ids))

    def sessions(self) -> list[PagedSession]:
        return self._sessions("ORDER BY ordinal")

    def candidates(self, prefix: str | None) -> list[PagedSession]:
        if prefix:
            return self._sessions(f"AND {_BEGINS} ORDER BY ordinal", _ascii_start(prefix))
        return self._sessions("ORDER BY ordinal DESC LIMIT 1")

    def infos(self) -> list[SessionInfo]:
        return [SessionInfo(*row) for row in self._rows(_INFOS)]

    def page(self, table: Table, key: int, after: int, room: int) -> Page:
        most = min(room, PAGE_ROWS)
        rows = self._rows(_PAGES[table], (after, most, room, key))
        if not rows:
            raise LogError(f"{self.name}: {FORGOTTEN}")
        if rows[0][0] is None:
            return [], False
        return rows, len(rows) == most or sum([len(row[-1]) for row in rows]) >= room

    def joined(self, key: int, after: int, until: int) -> Joined:
        found: Joined = self._rows(_JOINED, (key, until, key, after, until))[0]
        return found

    def claims(self) -> Claims:
        return dict(self._rows("SELECT key, claim FROM claims"))

    def stop_action(self, key: str) -> bool:
        values = [storable(key)]
        stop = "INSERT INTO claims VALUES (%s, 'stop') ON CONFLICT DO NOTHING RETURNING 1"
        stopped = self._primary_rows(stop, values)
        return bool(stopped or self._primary_rows(CLAIM_OF, values)[0][0] == "stop")

    def choose(self, prefix: str | None, user: str | None, age: timedelta | None) -> dict[int, str]:
        tests: dict[str, object] = {}
        if prefix:
            begins = f"SELECT id FROM sessions WHERE {_BEGINS}"
            rows = self._primary_rows(begins, [_ascii_start(prefix)])
            tests["id = %s"] = matching_id(self._address, [row[0] for row in rows], prefix)
        if user:
            tests["user_id = %s"] = user.encode(errors="replace")
        if age:
            tests["now() - began > %s"] = age
        where = " AND ".join(tests) or "true"
        sql = f"SELECT key, id FROM sessions WHERE {where} ORDER BY ordinal"
        return dict(self._primary_rows(sql, list(tests.values())))

    def keys(self, ids: list[str]) -> dict[str, int]:
        sql = "SELECT id, key FROM sessions WHERE id = ANY(%s) ORDER BY ordinal"
        return dict(self._primary_rows(sql, [[storable(id) for id in ids]]))

    def resuming(self, since: str) -> list[tuple[str, bytes]]:
        return self._primary_rows(_RESUMING, [since, RESUMES])

    def erase(self, keys: list[int], *, audio_only: bool = False) -> None:
        """One call to a transaction, so that calls being recorded wait only briefly."""
        for key in keys:
            self._run(self._primary, partial(_delete, key, audio_only))

    def _sessions(self, rest: str, *values: object) -> list[PagedSession]:
        return [PagedSession(self, *row) for row in self._rows(f"{_IDS} {rest}", values)]

    def _rows(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        return self._run(self._any, lambda db: fetch(db, sql, values))

    def _primary_rows(self, sql: str, values: Sequence[object]) -> list[Any]:
        return self._run(self._primary, lambda db: fetch(db, sql, values))

    def _run(self, server: Server, work: Callable[[Connection], T]) -> T:
        try:
            return server.run(work)
        except LogError as error:
            raise type(error)(f"{self.name}: {error}") from None


def _ascii_start(prefix: str) -> str:
    """A server's locale may fold the case of no other letters, so `matching_id` does the rest."""
    return re.split("[^ -~]", prefix, maxsplit=1)[0]


def _delete(key: int, audio_only: bool, db: Connection) -> None:
    # The session's row goes first. A writer locks it, so each row is either seen here or refused.
    if audio_only:
        db.execute("UPDATE sessions SET audio_forgotten = true WHERE key = %s", [key])
    else:
        db.execute("DELETE FROM sessions WHERE key = %s", [key])
        db.execute("DELETE FROM blocks WHERE session = %s", [key])
    db.execute("DELETE FROM audio WHERE session = %s", [key])
