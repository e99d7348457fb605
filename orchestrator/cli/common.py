"""What every command shares: its arguments, its output and its exit codes."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec
import typer

from orchestrator.runtime.files import naming
from orchestrator.runtime.ports import ConfigError
from turn_events.address import Address, hide_urls

FINDING = 1
BAD_INPUT = 2

CALLS_DB = Address("calls.db")

Source = Annotated[
    Address,
    typer.Argument(
        metavar="SOURCE", parser=Address, help="A database's file or URL, or an exported .jsonl."
    ),
]
Database = Annotated[
    Address, typer.Argument(metavar="DB", parser=Address, help="A database's file or URL.")
]
SessionPrefix = Annotated[
    str | None,
    typer.Option("--session", metavar="ID", help="The start of a session's id. [default: latest]"),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

# Control characters, and those that reorder or break a line, are shown as escapes.
_UNSAFE = (
    *range(32),
    *range(127, 160),
    0x061C,
    0x200E,
    0x200F,
    0x2028,
    0x2029,
    *range(0x202A, 0x202F),
    *range(0x2066, 0x206A),
)
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE}
_JSON_ESCAPES = {code: f"\\u{code:04x}" for code in _UNSAFE if code >= 127}


def db_option(help: str) -> Any:
    """`--db`, whose type is `Address`: a `Path` would mangle a URL and show its password."""
    return typer.Option(metavar="F|URL", parser=Address, help=help)


def printable(text: str) -> str:
    """Text that cannot steer a terminal, on one line."""
    return text.translate(_ESCAPES)


def print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode().translate(_JSON_ESCAPES))


def complain(message: object) -> None:
    print(f"orchestrator: {printable(hide_urls(str(message)))}", file=sys.stderr)


def check_output(path: Path, *inputs: os.PathLike[str]) -> None:
    """Refuse, before any work is done, a file that cannot be written or that is also read."""
    if path.is_dir() or not path.parent.is_dir():
        raise ConfigError(f"{path}: cannot be written: not a file in a directory that exists")
    if any(path.resolve() == Path(other).resolve() for other in inputs):
        raise ConfigError(f"{path}: writing it would overwrite a file that this command uses")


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
