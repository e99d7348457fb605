"""JSON Lines, the exchange form: one event a line."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from msgspec import Struct, json, to_builtins

from turn_events.base import MAX_COUNT, Event, Unknown
from turn_events.codec import UNREADABLE, check_format, decode_event, encode
from turn_events.inputs import SessionEnded, SessionStarted
from turn_events.log.store import BLOCK_EVENTS, LogError, SessionInfo, StoredSession
from turn_events.masking import masked

MAX_LINE_BYTES = 256 << 20
"""Bytes in one line of an export."""

_LONG_NUMBER = re.compile(rb":\s*-?[0-9]{16}")

Line = tuple[int, int, bytes]
"""Its number, its offset in the file, and its text."""


class _Audio(Struct):
    seq: int
    samples: bytes = b""


def export(session: StoredSession, out: BinaryIO, *, raw: bool = False) -> int:
    """Write a call and return its number of events. Words and audio are left in only if `raw`.

    Raises `LogError` if the call is damaged, by when its earlier events may have been written.
    """
    audio = session.samples() if raw else iter(())
    piece = next(audio, None)
    count = 0
    for block in session.blocks():
        lines = []
        for event in block:
            fields = _raw_fields(event) if raw else to_builtins(masked(event))
            while piece and piece[0] <= event.seq:
                if piece[0] == event.seq:
                    fields["samples"] = piece[1]
                piece = next(audio, None)
            lines.append(encode({"seq": event.seq, "t": event.t, **fields}) + b"\n")
        out.write(b"".join(lines))
        count += len(lines)
    return count


def _raw_fields(event: Event) -> Any:
    if isinstance(event, Unknown):
        # As it was stored, for the version that can read it. A masked one has nothing to give.
        try:
            return json.decode(event.json, type=dict)
        except UNREADABLE:
            pass
    return to_builtins(event)


class JsonlSession:
    """One call in a file, from its `session_started` line to the next one or the end."""

    def __init__(self, path: str | PathLike[str], start: SessionStarted, line: Line) -> None:
        self.id = start.session
        self.start = start
        self.next_start = 0
        self._path = Path(path).absolute()  # Another process may read it, from elsewhere.
        self._name = path
        self._number, self._offset, _ = line

    def blocks(self, after: int = -1) -> Iterator[list[Event]]:
        events = (_event(self._name, line) for line in self._lines())
        later = (event for event in events if event.seq > after)
        while block := list(islice(later, BLOCK_EVENTS)):
            yield block

    def samples(self) -> Iterator[tuple[int, bytes]]:
        for number, _, text in self._lines():
            if b'"samples"' in text:
                try:
                    audio = json.decode(text, type=_Audio)
                except UNREADABLE as error:
                    raise LogError(f"{self._name}: line {number}: {error}") from None
                if audio.samples:
                    yield audio.seq, audio.samples

    def info(self) -> SessionInfo:
        start = self.start
        count, t, ended = 0, 0, False
        for event in chain.from_iterable(self.blocks()):
            count, t, ended = count + 1, event.t, ended or isinstance(event, SessionEnded)
        has_audio = next(self.samples(), None) is not None
        return SessionInfo(
            self.id, start.started_at, count, t, ended, start.provider, start.model, has_audio
        )

    def _lines(self) -> Iterator[Line]:
        for line in _lines(self._path, self._number, self._offset):
            if line[0] == self.next_start:
                return
            yield line


def sessions(path: str | PathLike[str]) -> list[JsonlSession]:
    """The calls in a file: one export, or several joined end to end."""
    lines = _lines(path, 1, 0)
    first = next(lines, None)
    if not first:
        raise LogError(f"{path}: is empty")
    _check_first(path, first)
    found: list[JsonlSession] = []
    for line in chain([first], (line for line in lines if b'"session_started"' in line[2])):
        start = _event(path, line)
        if isinstance(start, SessionStarted):
            if found:
                found[-1].next_start = line[0]
            found.append(JsonlSession(path, start, line))
        elif not found:
            raise LogError(f"{path}: line {line[0]}: a log must begin with session_started")
    return found


def _check_first(path: str | PathLike[str], line: Line) -> None:
    text = line[2].lstrip()
    if text.startswith(b"SQLite format"):
        raise LogError(f"{path}: the database is truncated or damaged")
    if text.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise LogError(f"{path}: is UTF-16; save it as UTF-8")
    if not text.startswith(b"{"):
        raise LogError(f"{path}: is not a log: neither a SQLite database nor JSON Lines")


def _lines(path: str | PathLike[str], number: int, offset: int) -> Iterator[Line]:
    """The lines that are not blank, from a given one on."""
    try:
        with Path(path).open("rb") as file:
            file.seek(offset)
            while read := file.readline(MAX_LINE_BYTES):
                if len(read) == MAX_LINE_BYTES:
                    raise LogError(f"{path}: line {number}: over {MAX_LINE_BYTES >> 20} MiB long")
                text = read.removeprefix(BOM_UTF8)
                if text and not text.isspace():
                    yield number, offset, text
                number += 1
                offset += len(read)
    except OSError as error:
        raise LogError(f"{path}: {error.strerror}") from None


def _check_numbers(event: Event) -> None:
    for name in event.__struct_fields__:
        if type(value := getattr(event, name)) is int and abs(value) > MAX_COUNT:
            raise LogError(f"`{name}` is over {MAX_COUNT}")


def _event(path: str | PathLike[str], line: Line) -> Event:
    try:
        event = decode_event(line[2])
        if event.seq < 0 or event.t < 0:
            raise LogError("an event needs a `seq` and a `t` of 0 or more")
        if _LONG_NUMBER.search(line[2]):
            _check_numbers(event)
        if type(event) is SessionStarted:
            check_format(event.format)
    except LogError as error:
        raise LogError(f"{path}: line {line[0]}: {error}") from None
    return event
