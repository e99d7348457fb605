"""An operator's view of which actions were claimed to run, and a way to get there first."""

from os import PathLike
from typing import Literal

from turn_events.sqlite_file import NotADatabase, ReadOnlyDatabase, changing

CLAIM_OF = "SELECT claim FROM claims WHERE key = ?"


def stop_action(path: str | PathLike[str], key: str) -> bool:
    """Make sure that this action never runs. False if it is too late: a run has claimed it."""
    with changing(path) as db:
        db.execute("PRAGMA synchronous = FULL")
        db.execute("INSERT OR IGNORE INTO claims VALUES (?, 'stop')", (key,))
        return db.execute(CLAIM_OF, (key,)).fetchall() == [("stop",)]


def claims(path: str | PathLike[str]) -> dict[str, Literal["run", "stop"]]:
    """Who came first for each idempotency key. An export holds no claims."""
    try:
        return ReadOnlyDatabase(path).query(lambda db: dict(db.execute("SELECT * FROM claims")))
    except NotADatabase:
        return {}
