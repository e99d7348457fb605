"""A connection to PostgreSQL that is made on use, and made again when it breaks."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, TypeVar, cast

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import LockNotAvailable

from turn_events.log.address import Address
from turn_events.log.store import LogError, Unreachable

T = TypeVar("T")
Host = Literal["any", "read-write"]
"""Which of a URL's hosts will do."""

LOCK_WAIT_MS = 5000

# The URL may set any of these. Together they notice a dead host in about 10 s.
_DEFAULTS = {
    "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "5"),
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "fallback_application_name": "turn-orchestrator",
}
# A commit that is acknowledged and then lost in a crash would leave a hole in a call.
# Each query is a look-up by key, which a plan made while the tables were empty would miss.
# Nothing outlasts a transaction, since a pooler may lend the connection to others in between.
_BEGIN = """
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL search_path = turn_events;
SET LOCAL lock_timeout = {lock_wait_ms};
SET LOCAL idle_in_transaction_session_timeout = '30s';
SET LOCAL enable_seqscan = off;
SET LOCAL jit = off;
SELECT set_config('synchronous_commit', 'on', true)
WHERE current_setting('synchronous_commit') = 'off';
"""


class _GaveUp(Unreachable):
    """A wait ran out, so another try at once would only double it."""


class Connection(psycopg.Connection[Any]):
    """It gives up on a server that stays connected and silent, which TCP never does."""

    silence_s: float

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        try:
            return super().wait(_unless_silent(gen, self.silence_s), *args, **kwargs)
        except _GaveUp:
            self.close()
            raise


def _unless_silent(steps: PQGen[T], seconds: float) -> PQGen[T]:
    """The driver resumes its steps when the socket is ready, and every 100 ms when it is not."""
    heard = time.monotonic()
    try:
        wanted = next(steps)
        while True:
            if ready := (yield wanted):
                heard = time.monotonic()
            elif time.monotonic() - heard > seconds:
                raise _GaveUp(f"the server has been silent for {seconds:g} s")
            wanted = steps.send(ready)
    except StopIteration as done:
        return cast(T, done.value)


class Server:
    """`prepare` runs on each new connection. A pickled copy makes a connection of its own."""

    def __init__(
        self, address: Address, prepare: Callable[[Connection], None], host: Host, silence_s: float
    ) -> None:
        self._address = address
        self._prepare = prepare
        self._host = host
        self._silence_s = silence_s
        self._db: Connection | None = None
        self._closing: Callable[[], object] = lambda: None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return Server, (self._address, self._prepare, self._host, self._silence_s)

    def run(self, work: Callable[[Connection], T]) -> T:
        """One transaction, which must be safe to repeat: the answer to its commit can be lost."""
        with self._lock:
            if self._db is not None:
                try:
                    return self._try(work)
                except _GaveUp:
                    raise
                except Unreachable:
                    pass  # It may have broken long ago.
            return self._try(work)

    def close(self) -> None:
        self._closing()
        self._db = None

    def _try(self, work: Callable[[Connection], T]) -> T:
        try:
            if self._db is None:
                self._db = self._connect()
                self._closing = weakref.finalize(self, self._db.close)
                _in_transaction(self._db, self._prepare)
            return _in_transaction(self._db, work)
        except psycopg.Error as error:
            # Only the first line: the details can quote a row.
            failure = self._kind(error)(" ".join(str(error).partition("\n")[0].split()))
        except LogError as error:
            failure = error
        # The next connection may reach another server, such as a new primary.
        self.close()
        raise failure  # Outside the handler, because the driver's error holds the password.

    def _kind(self, error: psycopg.Error) -> type[LogError]:
        if isinstance(error, LockNotAvailable):
            return _GaveUp
        return Unreachable if self._db is None or self._db.closed else LogError

    def _connect(self) -> Connection:
        parameters = self._parameters()
        with suppress(UnicodeError):  # From the look-up of a name such as `a..b`.
            db = Connection.connect(autocommit=True, prepare_threshold=None, **parameters)
            db.silence_s = self._silence_s
            return db
        raise LogError("what the URL gives as its host is not a host's name")

    def _parameters(self) -> dict[str, Any]:
        host = {"target_session_attrs": os.environ.get("PGTARGETSESSIONATTRS", self._host)}
        with suppress(psycopg.Error, UnicodeError):  # Their messages quote the URL.
            return (
                _DEFAULTS | host | conninfo_to_dict(self._address.url) | {"client_encoding": "utf8"}
            )
        raise LogError("the URL has an unknown parameter, or a % or & that is not percent-encoded")


def _in_transaction(db: Connection, work: Callable[[Connection], T]) -> T:
    """After an error the connection is closed, which rolls back."""
    db.execute(_BEGIN.format(lock_wait_ms=LOCK_WAIT_MS))
    result = work(db)
    db.execute("COMMIT")
    return result


def fetch(db: Connection, sql: str, values: Sequence[object] = ()) -> list[Any]:
    return db.execute(sql, values, binary=True).fetchall()


def storable(text: str) -> str:
    """PostgreSQL's text holds no NUL and no lone surrogate."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")
