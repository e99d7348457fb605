"""What a command prints, and its exit codes."""

import sys

import msgspec

from turn_events.log.address import hide_urls

FINDING = 1
BAD_INPUT = 2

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


def printable(text: str) -> str:
    """Text that cannot steer a terminal, on one line."""
    return text if text.isprintable() else text.translate(_ESCAPES)


def json_text(value: object) -> str:
    return msgspec.json.encode(value).decode().translate(_JSON_ESCAPES)


def print_json(value: object) -> None:
    print(json_text(value))


def complain(message: object) -> None:
    print(f"orchestrator: {printable(hide_urls(str(message)))}", file=sys.stderr)
