"""Character classes and word units for scripts with and without spaces."""

import re
from collections.abc import Iterable
from unicodedata import normalize

import regex

UNSPACED = (
    "々-〇\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
"""Japanese and Chinese letters, for use inside a regular expression's `[]`."""

THAI = "\u0e01-\u0e2e\u0e30-\u0e3a\u0e40-\u0e45\u0e47-\u0e4e"
"""Thai letters and their marks, without the signs for repetition and abbreviation."""

_BASIC_PLANE = "".join(map(chr, range(0x10000)))


def _characters(members: str) -> str:
    return "".join(regex.findall(members, _BASIC_PLANE, regex.VERSION1))


# Unicode's sentence terminals leave out the ellipsis, the Greek question mark and the Tibetan shad,
# and include the Burmese comma.
STOPS = _characters(r"[\p{Sentence_Terminal}…\u037e\u0f0d--\u104a]")
PAUSES = _characters(rf"[\p{{Terminal_Punctuation}}—\u055d--[{STOPS}]]")
CLOSERS = "\"')]}”’»」』）】》〉］｣"

_UNIT = re.compile(rf"[^\W_{UNSPACED}]+|[{UNSPACED}]")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_HIRAGANA = {code: code - 0x60 for code in range(ord("ァ"), ord("ヶ") + 1)}


def fold(text: str) -> str:
    """Without differences of case, width, kana type or apostrophes."""
    text = normalize("NFKC", text).casefold().replace("'", "").replace("’", "")
    return text.translate(_HIRAGANA)


def is_unspaced(char: str) -> bool:
    return _UNSPACED.match(char) is not None


def join_finals(text: str, more: str) -> str:
    """Two parts of an utterance. Japanese and Chinese put no space between them."""
    more = more.strip()
    spaced = (
        text
        and more
        and not any(is_unspaced(it) or it in "、。！？，" for it in (text[-1], more[0]))
    )
    return f"{text} {more}" if spaced else text + more


def units(text: str) -> list[str]:
    """The words of spaced scripts and the single letters of unspaced ones."""
    return _UNIT.findall(text)


def is_phrase(run: list[str]) -> bool:
    """Whether these units amount to three words or six unspaced letters."""
    return sum(1 if is_unspaced(unit) else 2 for unit in run[:6]) >= 6


def fold_each(phrases: Iterable[str]) -> list[str]:
    if isinstance(phrases, str):  # Each of its letters would count as a phrase.
        raise TypeError(f"give a list of phrases, such as [{phrases!r}]")
    return [fold(phrase) for phrase in phrases]


def given_phrases(phrases: Iterable[str] | None) -> frozenset[str] | None:
    return None if phrases is None else frozenset(fold_each(phrases))


class Phrases:
    """A word list, each phrase given as its units."""

    def __init__(self, phrases: Iterable[list[str]]) -> None:
        self._phrases = frozenset(" ".join(phrase) for phrase in phrases)
        self._starts = frozenset(
            phrase[: size + 1] for phrase in self._phrases for size in range(len(phrase))
        )

    def cover(self, run: list[str], final: bool = True) -> bool:
        """Whether the run is nothing but these phrases. Unless `final`, the last may be cut."""
        # Every way of reading the units so far; each is the start of the phrase under way.
        readings = {""}
        for unit in run:
            grown = {reading + unit for reading in readings} & self._starts
            if not grown:
                return False
            readings = {reading + " " for reading in grown}
            if not grown.isdisjoint(self._phrases):
                readings.add("")
        return "" in readings or not final
