"""Erasing calls from SQLite, down to the bytes of its files.

Deleting a row makes SQLite move its neighbours between pages, and even with `secure_delete` that
leaves stray copies of them, which outlive their own deletion. So words and samples never move: they
are overwritten where they lie, and their rows are deleted only when far from any that is in use.
"""

import time
from contextlib import suppress
from os import PathLike
from sqlite3 import Connection

from turn_events.log.sqlite import reserve
from turn_events.log.sqlite.file import DiskFull, changing
from turn_events.log.store import LogError

READER_WAIT_S = 5.0
# A deletion rearranges its own page and two beside it, and a 4 KiB page holds under 512 rows.
MARGIN_ROWS = 3 * 512
ROWS_PER_DELETE = 2000

KEPT = {
    "blocks": "SELECT 1 FROM sessions WHERE key = {}",
    "audio": "SELECT 1 FROM sessions WHERE key = {} AND NOT audio_forgotten",
}
"""For each table, whether the rows of the session with a given key are wanted."""


def erase(path: str | PathLike[str], keys: list[int], *, audio_only: bool = False) -> None:
    """Each way that a full disk stops is followed by one that needs less room."""
    with suppress(DiskFull), changing(path) as db:
        return _erase(path, db, keys, audio_only, frugal=False)
    reserve.release(path)
    try:
        with suppress(DiskFull), changing(path) as db:
            return _erase(path, db, keys, audio_only, frugal=True)
        with changing(path, in_place=True) as db:
            return _erase(path, db, keys, audio_only, frugal=False)
    except LogError as error:
        raise LogError(f"{error}; the disk is full: stop any writer, or free some space") from None
    finally:
        if reserve.is_needed(path):
            reserve.set_aside(path)


def _erase(
    path: str | PathLike[str], db: Connection, keys: list[int], audio_only: bool, *, frugal: bool
) -> None:
    """One call to a transaction, so that calls being recorded wait only briefly."""
    for key in keys:
        if frugal:
            _empty_wal(db)
        _blank(db, key, audio_only)
    for table in KEPT:
        _reclaim(db, table)
    if not _empty_wal(db):
        raise LogError(
            f"{path}: forgotten, but another connection that is still reading keeps the erased "
            "bytes in the files; close it and forget again"
        )


def _blank(db: Connection, key: int, audio_only: bool) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        if db.execute(KEPT["audio"].format("?"), (key,)).fetchall():
            db.execute(_zeroing("audio", "samples"), (key,))
            db.execute("UPDATE sessions SET audio_forgotten = 1 WHERE key = ?", (key,))
        if not audio_only:
            db.execute(_zeroing("blocks", "events"), (key,))
            db.execute("DELETE FROM sessions WHERE key = ?", (key,))


def _zeroing(table: str, column: str) -> str:
    return f"UPDATE {table} SET {column} = zeroblob(length({column})) WHERE session = ?"


def _reclaim(db: Connection, table: str) -> None:
    """Free, for new calls, the blank rows that come before the oldest row in use."""
    kept = KEPT[table].format("session")
    [(first, first_kept)] = db.execute(
        f"""SELECT (SELECT min(rowid) FROM {table}), coalesce(
            (SELECT rowid FROM {table} WHERE EXISTS ({kept}) ORDER BY rowid LIMIT 1),
            (SELECT max(rowid) FROM {table}), 0)"""
    ).fetchall()
    end = first_kept - MARGIN_ROWS
    for at in range(first or 0, end, ROWS_PER_DELETE):
        db.execute(f"DELETE FROM {table} WHERE rowid < ?", (min(at + ROWS_PER_DELETE, end),))


def _empty_wal(db: Connection) -> bool:
    # A checkpoint keeps writers out while it waits, so it waits in short turns.
    db.execute("PRAGMA busy_timeout = 50")
    deadline = time.monotonic() + READER_WAIT_S
    while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True
