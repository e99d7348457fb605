"""Finding recorded calls in a database or an exported file. Reading changes no file."""

from collections.abc import Iterator, Sequence
from os import PathLike

from turn_events import jsonl, sqlite_reader
from turn_events.sqlite_file import NotADatabase, ReadOnlyDatabase
from turn_events.store import LogError, SessionInfo, StoredSession


def list_sessions(path: str | PathLike[str]) -> list[SessionInfo]:
    """Every call in brief, in the order in which they were recorded."""
    try:
        return sqlite_reader.infos(ReadOnlyDatabase(path))
    except NotADatabase:
        return [session.info() for session in jsonl.sessions(path)]


def open_sessions(path: str | PathLike[str]) -> Iterator[StoredSession]:
    """Every call, in the order in which they were recorded. None of them needs closing."""
    return iter(_sessions(path))


def open_session(path: str | PathLike[str], prefix: str | None = None) -> StoredSession:
    """The one call whose id is, or begins with, `prefix` in any letter case; or the latest."""
    sessions = _sessions(path)
    if not sessions:
        raise LogError(f"{path}: holds no sessions")
    if not prefix:
        return sessions[-1]
    ids = [session.id for session in sessions]
    found = matching_id(path, ids, prefix)
    if found is None:
        raise LogError(f"{path}: no session id begins with {prefix!r}")
    return sessions[ids.index(found)]


def matching_id(path: str | PathLike[str], ids: list[str], prefix: str) -> str | None:
    """The id that is, or begins with, `prefix` in any letter case. Several are an error."""
    wanted = prefix.casefold()
    found = [each for each in ids if each.casefold().startswith(wanted)]
    found = [each for each in found if each.casefold() == wanted] or found
    if len(found) > 1:
        some = f"{found[0]!r} and {found[1]!r}"
        raise LogError(f"{path}: {len(found)} session ids begin with {prefix!r}, such as {some}")
    return found[0] if found else None


def _sessions(
    path: str | PathLike[str],
) -> Sequence[sqlite_reader.SqliteSession | jsonl.JsonlSession]:
    try:
        return sqlite_reader.sessions(ReadOnlyDatabase(path))
    except NotADatabase:
        return jsonl.sessions(path)
