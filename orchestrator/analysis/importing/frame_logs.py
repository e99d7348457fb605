"""Reads recorded WebSocket traffic: a frame log in JSON Lines, or a browser's HAR file."""

from base64 import b64decode
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Raw, Struct, field

from orchestrator.errors import ConfigError, blaming
from orchestrator.runtime.files import json_lines, read_text

MAX_HAR_CHARS = 1_000_000_000
"""The size of a HAR file that `import` reads."""
MAX_SECONDS = 86_400
"""The length of a call that `import` reads: one day."""
_BINARY_OPCODE = 2


class Frame(Struct):
    """`at` is in seconds, from any origin."""

    direction: Literal["sent", "received", "close"]
    data: bytes
    at: float | None = None


class _Line(Struct):
    direction: str
    data: Raw
    at: float | None = None


class _HarMessage(Struct):
    type: str
    data: str = ""
    time: float | None = None
    opcode: int = 1


class _HarEntry(Struct):
    messages: list[_HarMessage] | None = field(default=None, name="_webSocketMessages")


class _HarLog(Struct):
    entries: list[_HarEntry]


class _Har(Struct):
    log: _HarLog


Connection = Callable[[], Iterator[Frame]]
"""Gives a connection's frames from the start, as often as it is called."""


def read_connections(path: Path) -> list[Connection]:
    """Each connection in the file, checked through. A HAR file is known by its name."""
    connections: list[Connection] = [partial(_read_lines, path)]
    if path.suffix.lower() == ".har":
        connections = [frames.__iter__ for frames in _read_har(path)]
    elif path.exists() and not path.is_file():
        raise ConfigError(f"{path}: not a regular file; it has to be read more than once")
    for frames in connections:
        times = (frame.at for frame in frames() if frame.at is not None)
        first = next(times, 0.0)
        if any(abs(at - first) > MAX_SECONDS for at in times):
            raise ConfigError(f"{path}: its times span more than a day; they must be in seconds")
    return connections


def _read_lines(path: Path) -> Iterator[Frame]:
    for number, text in json_lines(path):
        try:
            line = msgspec.json.decode(text, type=_Line)
            data = bytes(line.data)
            if data.startswith(b'"'):  # The frame as it was sent, in a string.
                data = msgspec.json.decode(data, type=str).encode()
            fields = {"direction": line.direction.strip().lower(), "data": data, "at": line.at}
            yield msgspec.convert(fields, Frame)
        except (msgspec.DecodeError, RecursionError) as error:
            form = 'each line is {"direction", "at", "data"}, and a HAR file is named *.har'
            raise ConfigError(f"{path}, line {number}: {error}; {form}") from None


def _read_har(path: Path) -> list[list[Frame]]:
    text = read_text(path, MAX_HAR_CHARS)
    with blaming(f"{path}: not a HAR file", ValueError, RecursionError):
        entries = msgspec.json.decode(text, type=_Har).log.entries
        return [list(map(_har_frame, entry.messages)) for entry in entries if entry.messages]


def _har_frame(message: _HarMessage) -> Frame:
    data = b64decode(message.data) if message.opcode == _BINARY_OPCODE else message.data.encode()
    return Frame("sent" if message.type == "send" else "received", data, message.time)
