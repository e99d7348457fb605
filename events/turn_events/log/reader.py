"""Reading a log: its calls and its claims. Nothing here changes it, and all of it blocks."""

from collections.abc import Iterator
from os import PathLike

from turn_events.log.address import Address, matching_id
from turn_events.log.backends import backend_at
from turn_events.log.store import Claims, ListedSession, LogError, SessionInfo


def list_sessions(path: str | PathLike[str]) -> list[SessionInfo]:
    """Every call in brief, in the order recorded. Raises `LogError` if the log cannot be read."""
    return backend_at(path).infos()


def open_sessions(path: str | PathLike[str]) -> Iterator[ListedSession]:
    """Every call, in the order recorded. Each has an `id`, can be pickled, and needs no closing.

    Raises `LogError` if the log cannot be read. A damaged call may raise it only when it is read.
    """
    return iter(backend_at(path).sessions())


def open_session(path: str | PathLike[str], prefix: str | None = None) -> ListedSession:
    """The one call whose id is, or begins with, `prefix` in any letter case; or the latest.

    Raises `LogError` if the log cannot be read, or if no call or more than one matches.
    """
    address = Address(path)
    sessions = backend_at(address).candidates(prefix)
    if not sessions and not prefix:
        raise LogError(f"{address}: holds no sessions")
    if not prefix:
        return sessions[-1]
    ids = [session.id for session in sessions]
    found = matching_id(address, ids, prefix)
    if found is None:
        raise LogError(f"{address}: no session id begins with {prefix!r}")
    return sessions[ids.index(found)]


def claims(path: str | PathLike[str]) -> Claims:
    """Who came first for each idempotency key. An export holds no claims.

    Raises `LogError` if the log cannot be read.
    """
    return backend_at(path).claims()
