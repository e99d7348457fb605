"""The files that a command writes."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

import turn_events
from orchestrator.errors import ConfigError
from orchestrator.runtime.files import naming
from turn_events.log.address import Address
from turn_events.log.store import Log

_SQLITE_HEADER = b"SQLite format 3\0"


def optional_log(
    db: Address | None, audio: bool = False
) -> AbstractAsyncContextManager[Log | None]:
    return turn_events.open_log(db, audio=audio) if db else nullcontext()


def check_directory(path: Path) -> None:
    if not path.is_dir():
        raise ConfigError(f"{path}: not a directory that exists")


def check_output(path: Path, *used: os.PathLike[str]) -> None:
    """Refuse, before any work is done, a file that cannot be written or must not be lost."""
    if path.is_dir() or not path.parent.is_dir():
        raise ConfigError(f"{path}: cannot be written: not a file in a directory that exists")
    # SQLite keeps the latest commits in a file beside the database.
    owner = Path(re.sub(r"-(wal|shm)$", "", str(path.resolve())))
    if any(Path(other).resolve() in (path.resolve(), owner) for other in used):
        raise ConfigError(f"{path}: writing it would overwrite a file that this command uses")
    if _is_database(owner):
        raise ConfigError(f"{path}: writing it would overwrite a database")


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A private file that takes the place of `path` once it is whole. `-` is standard output."""
    if str(path) == "-" or (path.exists() and not path.is_file()):
        with (
            naming(path),
            nullcontext(sys.stdout.buffer) if str(path) == "-" else path.open("wb") as stream,
        ):
            yield stream
        return
    descriptor, draft = tempfile.mkstemp(dir=path.resolve().parent, prefix=f".{path.name[:100]}.")
    try:
        with naming(path), os.fdopen(descriptor, "wb") as file:
            yield file
        Path(draft).replace(path.resolve())
    finally:
        Path(draft).unlink(missing_ok=True)
