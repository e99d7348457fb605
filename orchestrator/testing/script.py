"""What the scripts of the simulated servers share."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from math import ceil
from typing import Any, Generic, TypeVar

A = TypeVar("A")
R = TypeVar("R")

ToolUse = tuple[str, dict[str, Any] | str]
"""A tool's name and arguments. Arguments given as text are sent as they are, valid or not."""

_TOKEN = re.compile(r"\s*(?:[!-~]+|\S)|\s+")


class Script(Generic[A, R]):
    """A function of the request, or a sequence whose last entry is repeated."""

    def __init__(self, entries: Sequence[R] | Callable[[A], R], default: R) -> None:
        self._entries = entries or (default,)

    def entry(self, number: int, request: A) -> R:
        """The answer to request `number`, counted from 1."""
        if callable(self._entries):
            return self._entries(request)
        return self._entries[min(number, len(self._entries)) - 1]


def transcript(heard: str | Sequence[str | None], number: int) -> str | None:
    """What spoken turn `number` is heard as."""
    if isinstance(heard, str):
        return heard
    return Script[None, str | None](heard, "Can you hear me?").entry(number, None)


def spread(text: str, chunks: int) -> list[str]:
    """`text` shared out evenly, in whole tokens."""
    words = tokens(text)
    edges = [ceil(len(words) * edge / max(1, chunks)) for edge in range(chunks + 1)]
    return ["".join(words[start:end]) for start, end in pairwise(edges)]


def tokens(text: str) -> list[str]:
    """Words, or single characters where a script has no spaces. They add up to `text`."""
    return _TOKEN.findall(text)
