"""What each kind of store offers, and which one an address names."""

from collections.abc import Sequence
from datetime import timedelta
from importlib.util import find_spec
from os import PathLike
from typing import TYPE_CHECKING, Protocol

from turn_events.address import Address
from turn_events.file_store import FileStore
from turn_events.store import Claims, ListedSession, LogError, SessionInfo

if TYPE_CHECKING:
    from turn_events.recording import Sink


class Store(Protocol):
    """Every method but `sink` blocks. Calls come in the order in which they were recorded."""

    def sink(self) -> "Sink": ...

    def sessions(self) -> Sequence[ListedSession]: ...

    def candidates(self, prefix: str | None) -> Sequence[ListedSession]:
        """At least the calls whose id begins so or, with no prefix, the latest."""

    def infos(self) -> list[SessionInfo]: ...

    def claims(self) -> Claims: ...

    def stop_action(self, key: str) -> bool: ...

    def choose(self, prefix: str | None, user: str | None, age: timedelta | None) -> dict[int, str]:
        """The key and id of each call that matches all that is given, even one with no events."""

    def erase(self, keys: list[int], *, audio_only: bool = False) -> None: ...


def store_at(place: str | PathLike[str]) -> Store:
    address = Address(place)
    if not address.url:
        return FileStore(address)
    if not find_spec("psycopg"):
        raise LogError(f'{address}: PostgreSQL needs an extra: pip install ".[postgres]"')
    from turn_events.postgres_store import PostgresStore

    return PostgresStore(address)


def stop_action(path: str | PathLike[str], key: str) -> bool:
    """Make sure that this action never runs. False if it is too late: a run has claimed it."""
    return store_at(path).stop_action(key)


def claims(path: str | PathLike[str]) -> Claims:
    """Who came first for each idempotency key. An export holds no claims."""
    return store_at(path).claims()
