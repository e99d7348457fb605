"""A connection to PostgreSQL that is made on use, and made again when it breaks."""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from turn_events.address import Address
from turn_events.store import LogError, Unreachable

T = TypeVar("T")
Connection = psycopg.Connection[Any]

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
_SETTINGS = """
SET search_path = turn_events;
SET default_transaction_isolation = 'read committed';
SET lock_timeout = '10s';
SET enable_seqscan = off;
SET jit = off;
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off';
"""


class Server:
    """`prepare` runs on each new connection. A pickled copy makes a connection of its own."""

    def __init__(self, address: Address, prepare: Callable[[Connection], None]) -> None:
        self._address = address
        self._prepare = prepare
        self._db: Connection | None = None
        self._closing: Callable[[], object] = lambda: None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return Server, (self._address, self._prepare)

    def run(self, work: Callable[[Connection], T]) -> T:
        """`work` must be safe to repeat: a connection can break after the server has committed."""
        with self._lock:
            if self._db is not None:
                with suppress(Unreachable):
                    return self._try(work)
            return self._try(work)

    def close(self) -> None:
        self._closing()
        self._db = None

    def _try(self, work: Callable[[Connection], T]) -> T:
        try:
            if self._db is None:
                self._db = psycopg.connect(autocommit=True, **self._parameters())
                self._closing = weakref.finalize(self, self._db.close)
                self._db.execute(_SETTINGS)
                self._prepare(self._db)
            return work(self._db)
        except psycopg.Error as error:
            kind = Unreachable if self._db is None or self._db.closed else LogError
            # Only the first line: the details can quote a row.
            failure = kind(" ".join(str(error).partition("\n")[0].split()))
        except LogError as error:
            failure = error
        # The next connection may reach another server, such as a new primary.
        self.close()
        raise failure  # Outside the handler, because the driver's error holds the password.

    def _parameters(self) -> dict[str, Any]:
        with suppress(psycopg.Error, UnicodeError):  # Their messages quote the URL.
            return _DEFAULTS | conninfo_to_dict(self._address.url) | {"client_encoding": "utf8"}
        raise LogError("the URL has an unknown parameter, or a % or & that is not percent-encoded")


def fetch(db: Connection, sql: str, values: Sequence[object] = ()) -> list[Any]:
    return db.execute(sql, values, binary=True).fetchall()


def storable(text: str) -> str:
    """PostgreSQL's text holds no NUL and no lone surrogate."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")
