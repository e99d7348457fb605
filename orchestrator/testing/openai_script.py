"""What the scripts of the simulated OpenAI servers share."""

import re
from collections.abc import Callable, Sequence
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


def tokens(text: str) -> list[str]:
    """Words, or single characters where a script has no spaces. They add up to `text`."""
    return _TOKEN.findall(text)
