"""What the scripts of the simulated servers share."""

import re
from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import asdict

from orchestrator.errors import ConfigError
from orchestrator.testing.voice import BYTES_PER_MS

A = TypeVar("A")
R = TypeVar("R")

HEARD = "Can you hear me?"

ToolUse = tuple[str, dict[str, Any] | str]
"""A tool's name and arguments. Arguments given as text are sent as they are, valid or not."""

_TOKEN = re.compile(r"\s*(?:[!-~]+|\S)|\s+")


class Script(Generic[A, R]):
    """A function of the request, or a sequence whose last entry is repeated."""

    def __init__(self, entries: Sequence[R] | Callable[[A], R], default: R) -> None:
        if not callable(entries) and not isinstance(entries, Sequence):
            raise ConfigError(f"a script is a list or a function, not a {type(entries).__name__}")
        self._entries = entries or (default,)

    def entry(self, number: int, request: A) -> R:
        """The answer to request `number`, counted from 1."""
        if callable(self._entries):
            return self._entries(request)
        return self._entries[min(number, len(self._entries)) - 1]


def check_timing(entry: Struct, *above_zero: str) -> None:
    """An entry that cannot be played would fail inside the server, far from its cause."""
    for name, value in asdict(entry).items():
        if name in above_zero and value <= 0:
            raise ConfigError(f"{name} must be above 0")
        if name.endswith("_ms") and (value or 0) < 0:
            raise ConfigError(f"{name} must not be negative")


def transcript(heard: str | Sequence[str | None], number: int) -> str | None:
    """What spoken turn `number` is heard as."""
    if isinstance(heard, str):
        return heard
    return Script[None, str | None](heard, HEARD).entry(number, None)


def in_chunks(text: str, pcm: bytes, chunk_ms: int) -> Iterator[tuple[str, bytes]]:
    """`pcm` in at least one chunk, with `text` shared out evenly over them in whole tokens."""
    words, size = tokens(text), chunk_ms * BYTES_PER_MS
    count = max(1, ceil(len(pcm) / size))
    for index in range(count):
        start, end = (ceil(len(words) * edge / count) for edge in (index, index + 1))
        yield "".join(words[start:end]), pcm[index * size : (index + 1) * size]


def tokens(text: str) -> list[str]:
    """Words, or single characters where a script has no spaces. They add up to `text`."""
    return _TOKEN.findall(text)
