"""What every command shares: its arguments, its output and its exit codes."""

import sys
from pathlib import Path
from typing import Annotated

import msgspec
import typer

FINDING = 1
BAD_INPUT = 2

Source = Annotated[
    Path, typer.Argument(metavar="SOURCE", help="A database, or an exported .jsonl file.")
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
    0x2028,
    0x2029,
    *range(0x202A, 0x202F),
    *range(0x2066, 0x206A),
)
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE}
_JSON_ESCAPES = {code: f"\\u{code:04x}" for code in _UNSAFE if code >= 127}


def printable(text: str) -> str:
    """Text that cannot steer a terminal, on one line."""
    return text.translate(_ESCAPES)


def print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode().translate(_JSON_ESCAPES))


def complain(message: object) -> None:
    print(f"orchestrator: {printable(str(message))}", file=sys.stderr)
