"""Whether a model that was asked to go on is saying again what it had said."""

from collections.abc import Sequence
from itertools import accumulate
from unicodedata import category

# A reply's first sentence is cut early, so it may come again as one chunk.
_MOST_PARTS = 3
# Less than this, such as "Yes.", may well be meant twice.
SHORTEST_REPEAT_CHARS = 10


def repeats(chunk: str, said: Sequence[str]) -> bool:
    """Whether it has the words of a chunk that was said, or of a few in a row."""
    words, earlier = _words(chunk), list(map(_words, said))
    return any(words in accumulate(earlier[at : at + _MOST_PARTS]) for at in range(len(earlier)))


def _words(text: str) -> list[str]:
    return "".join(" " if category(it)[0] == "P" else it for it in text).casefold().split()
