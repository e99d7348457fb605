"""Disk space that is set aside beside an open log, so that calls can be erased on a full disk.

Erasing goes through the `-wal`, which must first be merged into a database that cannot grow.
"""

import os
import shutil
from contextlib import suppress
from os import PathLike
from pathlib import Path

RESERVE_BYTES = 8 << 20
"""Twice the size at which SQLite merges a `-wal`."""


def set_aside(log: str | PathLike[str]) -> None:
    """As much as can be had. A log is not refused for the lack of it."""
    path = _beside(log, "reserve")
    with suppress(OSError), open(path, "ab", opener=_private) as file:
        size = min(RESERVE_BYTES, shutil.disk_usage(path).free * 3 // 4)
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        else:
            file.write(bytes(max(0, size - file.tell())))


def release(log: str | PathLike[str]) -> None:
    with suppress(OSError):
        _beside(log, "reserve").unlink()


def is_needed(log: str | PathLike[str]) -> bool:
    """A log with no `-wal` has no writer, and can be erased in place."""
    return _beside(log, "wal").exists()


def _beside(log: str | PathLike[str], suffix: str) -> Path:
    return Path(f"{os.path.realpath(log)}-{suffix}")


def _private(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0), 0o600)
