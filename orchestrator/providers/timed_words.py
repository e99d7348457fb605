"""Turns the words that a TTS has timed into places in the text that it was given."""

import re
from collections.abc import Iterable, Iterator

from turn_events.inputs import WordTiming

_LONGEST_S = 3600
# How many characters may go untimed before a word. Further on, it is likely another of its kind.
_SKIP_CHARS = 24
_CORE = re.compile(r"\w(.*\w)?", re.DOTALL)
_TRAILING_MARKS = re.compile(r"[^\w\s「『（(]*")


class TimedWords:
    """Finds a service's words in the text. One that was respelled is timed with the next."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._folded = _fold(text)
        self._at = 0

    def timings(self, ends: Iterable[tuple[str, float]]) -> Iterator[WordTiming]:
        """`ends` has the next words, each with the second at which it ends."""
        for word, end_s in ends:
            if (core := _CORE.search(word[: len(self._text)])) and self._pass(_fold(core[0])):
                yield WordTiming(self._at, round(min(max(end_s, 0), _LONGEST_S) * 1000))

    def _pass(self, word: str) -> bool:
        start = self._folded.find(word, self._at, self._at + _SKIP_CHARS + len(word))
        while start >= 0 and not self._stands_alone(start, start + len(word)):
            start = self._folded.find(word, start + 1, self._at + _SKIP_CHARS + len(word))
        if start >= 0 and (marks := _TRAILING_MARKS.match(self._text, start + len(word))):
            self._at = marks.end()
        return start >= 0

    def _stands_alone(self, start: int, end: int) -> bool:
        """A word is not found inside a longer one. Scripts without spaces have no such rule."""
        return not any(_joined(self._folded[at - 1 : at + 1]) for at in (start, end) if at)


def _joined(pair: str) -> bool:
    return len(pair) == 2 and pair.isascii() and pair.isalpha()


def _fold(text: str) -> str:
    """Lower case, with each character left in its place."""
    return "".join(char.lower()[0] for char in text)
