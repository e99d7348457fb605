"""Writing a log to PostgreSQL. Every write may be repeated, and is then kept once."""

import math
import secrets
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

from turn_events.base import Claim
from turn_events.inputs import SessionStarted
from turn_events.log.address import Address
from turn_events.log.postgres.connection import Connection, Server, fetch, storable
from turn_events.log.postgres.schema import create_log
from turn_events.log.recording import Block, Piece
from turn_events.log.store import LogError, Unreachable
from turn_events.log.waiting import StoreThread, in_thread

T = TypeVar("T")

SILENCE_S = 10.0

CLAIM_OF = "SELECT claim, attempt FROM claims WHERE key = %s"

_ADD_SESSIONS = """
INSERT INTO sessions (key, id, started_at, provider, model, user_id, began)
SELECT key, id, started_at, provider, model, nullif(user_id, ''), to_timestamp(nullif(began, 'NaN'))
FROM unnest(
    %b::bigint[], %b::text[], %b::text[], %b::text[], %b::text[], %b::bytea[], %b::float8[]
) AS new (key, id, started_at, provider, model, user_id, began)
ON CONFLICT DO NOTHING RETURNING key
"""
_KEPT = "SELECT key FROM sessions WHERE key = ANY(%b::bigint[])"
_ADD_BLOCKS = f"""
WITH kept AS ({_KEPT} FOR SHARE), added AS (
    INSERT INTO blocks SELECT * FROM unnest(
        %b::bigint[], %b::bigint[], %b::bigint[], %b::bigint[], %b::boolean[], %b::bytea[]
    ) AS new (session) WHERE session IN (SELECT key FROM kept) ON CONFLICT DO NOTHING)
SELECT unnest(%b::bigint[]) EXCEPT SELECT key FROM kept
"""
_ADD_AUDIO = f"""
WITH kept AS ({_KEPT} AND NOT audio_forgotten FOR SHARE)
INSERT INTO audio SELECT * FROM unnest(%b::bigint[], %b::bigint[], %b::bytea[]) AS new (session)
WHERE session IN (SELECT key FROM kept) ON CONFLICT DO NOTHING
"""
_CLAIM = """
INSERT INTO claims SELECT %s, 'run', %s FROM sessions WHERE key = %s ON CONFLICT DO NOTHING
"""


class PostgresSink:
    """One connection, on a thread: it works under any event loop, and never holds one up."""

    def __init__(self, address: Address, erase: Callable[[list[str]], None]) -> None:
        self._address = address
        self._erase = erase
        self._server = Server(address, create_log, "read-write", SILENCE_S)
        self._thread = StoreThread(math.inf)  # The connection has its own deadlines.
        self._unconfirmed: dict[str, int] = {}
        self._outage: Unreachable | None = None

    async def open(self) -> None:
        try:
            await self._run(lambda db: None)
        except LogError as error:
            raise LogError(f"{self._address}: {error}") from None

    async def close(self) -> None:
        await self._thread.close(self._server.close)

    async def add_sessions(self, starts: dict[str, SessionStarted]) -> dict[str, int]:
        keys = {id: self._unconfirmed.setdefault(id, _draw()) for id in starts}
        rows = [_session_row(keys[id], id, start) for id, start in starts.items()]

        def add(db: Connection) -> set[int]:
            added = fetch(db, _ADD_SESSIONS, _columns(rows))
            if len(added) < len(rows):
                added = fetch(db, _KEPT, [list(keys.values())])
            return {row[0] for row in added}

        ours = await self._run(add)
        for id in starts:
            del self._unconfirmed[id]
        return {id: key for id, key in keys.items() if key in ours}

    async def add_blocks(self, blocks: Sequence[Block]) -> Collection[int]:
        keys, *rest = _keyed_columns(blocks)
        gone = await self._run(lambda db: fetch(db, _ADD_BLOCKS, [keys, keys, *rest, keys]))
        return {row[0] for row in gone}

    async def add_audio(self, pieces: Sequence[Piece]) -> None:
        keys, *rest = _keyed_columns(pieces)
        await self._run(lambda db: db.execute(_ADD_AUDIO, [keys, keys, *rest]))

    async def sync(self) -> None:
        """The server has synced each commit before it answers."""

    async def claim(self, key: str, session: int) -> Claim:
        return await self._run(partial(_claim, storable(key), _draw(), session))

    async def is_stopped(self, key: str) -> bool:
        rows = await self._run(lambda db: fetch(db, CLAIM_OF, [storable(key)]))
        return any(row[0] == "stop" for row in rows)

    async def erase(self, ids: list[str]) -> None:
        await in_thread(partial(self._erase, [storable(id) for id in ids]))

    async def _run(self, work: Callable[[Connection], T]) -> T:
        return await self._thread.run(partial(self._try, work, self._outage))

    def _try(self, work: Callable[[Connection], T], known: Unreachable | None) -> T:
        """Work that queued behind a failure shares it. Otherwise their waits would add up."""
        if self._outage is not known:
            raise Unreachable(str(self._outage))
        try:
            return self._server.run(work)
        except Unreachable as error:
            self._outage = Unreachable(str(error))
            raise


def _draw() -> int:
    return secrets.randbits(62) + 1


def _claim(key: str, attempt: int, session: int, db: Connection) -> Claim:
    db.execute(_CLAIM, [key, attempt, session])
    for claim, winner in fetch(db, CLAIM_OF, [key]):
        return "ours" if winner == attempt else "stopped" if claim == "stop" else "taken"
    return "failed"


def _session_row(key: int, id: str, start: SessionStarted) -> tuple[object, ...]:
    texts = [storable(str(text)) for text in (id, start.started_at, start.provider, start.model)]
    return key, *texts, str(start.user or "").encode(errors="replace"), _seconds(texts[1])


def _seconds(started_at: str) -> float:
    """A time that cannot be read has no age, as in SQLite."""
    try:
        began = datetime.fromisoformat(started_at)
    except ValueError:
        return float("nan")
    return began.replace(tzinfo=began.tzinfo or UTC).timestamp()


def _columns(rows: Sequence[tuple[Any, ...]]) -> list[list[Any]]:
    return [list(column) for column in zip(*rows, strict=True)]


def _keyed_columns(rows: Sequence[Block] | Sequence[Piece]) -> list[list[Any]]:
    recordings, *rest = _columns(rows)
    return [[recording.key for recording in recordings], *rest]
