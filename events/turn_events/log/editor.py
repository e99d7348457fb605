"""Changing a log from outside its calls: forgetting calls, and stopping actions."""

from datetime import timedelta
from os import PathLike

from turn_events.log.address import Address
from turn_events.log.backends import backend_at
from turn_events.log.lineage import lineage
from turn_events.log.store import LogError


def forget(
    path: str | PathLike[str],
    *,
    session: str | None = None,
    user: str | None = None,
    older_than: timedelta | None = None,
    everything: bool = False,
    audio_only: bool = False,
    dry_run: bool = False,
) -> list[str]:
    """Erase the calls that match every selector, or their audio, and return their ids.

    Calls that resumed these, or that these resumed, go too, unless there is an age or `audio_only`.

    `session` may be the start of one id. With no selector, `everything` must be set. `dry_run`
    only lists them. It blocks. Raises `LogError` if a selector is wrong, if the log cannot be
    written, or if a reader keeps the erased bytes in the files.
    """
    address = Address(path)
    if session == "" or user == "":
        raise LogError(f"{address}: an empty id selects nothing to forget")
    if session is None and user is None and older_than is None and not everything:
        raise LogError(f"{address}: say what to forget: a session, a user, an age or everything")
    if older_than is not None and older_than <= timedelta():
        raise LogError(f"{address}: the age of what to forget must be more than zero")
    backend = backend_at(address)
    chosen = backend.choose(session, user, older_than)
    if (session or user) and not (older_than or audio_only):
        chosen = lineage(backend, chosen.values())
    if not dry_run:
        backend.erase(list(reversed(chosen)), audio_only=audio_only)
    return list(chosen.values())


def stop_action(path: str | PathLike[str], key: str) -> bool:
    """Make sure that this action never runs. False if it is too late: a run has claimed it.

    It blocks until the stop is synced. Raises `LogError` if the log cannot be written.
    """
    return backend_at(path).stop_action(key)
