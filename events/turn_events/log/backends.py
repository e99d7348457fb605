"""What a file and a PostgreSQL server both offer, and which of them an address names."""

from collections.abc import Sequence
from datetime import timedelta
from importlib.util import find_spec
from os import PathLike
from typing import TYPE_CHECKING, Protocol

from turn_events.log.address import Address
from turn_events.log.sqlite.backend import FileBackend
from turn_events.log.store import Claims, ListedSession, LogError, SessionInfo

if TYPE_CHECKING:
    from turn_events.log.recording import Sink


class Backend(Protocol):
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

    def keys(self, ids: list[str]) -> dict[str, int]:
        """The key of each of these calls that is stored."""

    def resuming(self, since: str) -> Sequence[tuple[str, bytes]]:
        """The id and first block of each call that resumes another, from the call `since` on."""

    def erase(self, keys: list[int], *, audio_only: bool = False) -> None: ...


def backend_at(place: str | PathLike[str]) -> Backend:
    address = Address(place)
    if not address.url:
        return FileBackend(address)
    if not find_spec("psycopg"):
        raise LogError(f'{address}: PostgreSQL needs an extra: pip install ".[postgres]"')
    from turn_events.log.postgres.backend import PostgresBackend

    return PostgresBackend(address)
