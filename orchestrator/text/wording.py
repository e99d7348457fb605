"""An utterance as words and clauses, and the search for listed phrases in it."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from itertools import pairwise

from orchestrator.text.language import Language
from orchestrator.text.read_back import spell_signs, spoken_words
from orchestrator.text.script import fold

Words = tuple[str, ...]

_TRAILING_OFF = re.compile(r"\.{2,}|・{2,}|。{2,}")
# A hesitation can fall inside any phrase. One that ends the answer, or is half of "uh-huh", stays.
_HESITATION = re.compile(r"(?<!uh[- ])\b(?:um+|uhm?|erm?)\b(?![- ](?:huh|uh|oh)\b),? (?=\w)")
_HALF_OF_DAY = re.compile(r"\b([ap])\.m\b\.?")
# Punctuation that ends a clause, or a sign that means something: a question mark, an emoji.
_MARK = re.compile(r"""([.,!¡;–—。、।]|:(?![0-9])|[^\w\s:"“”‘()\-~〜・「」『』])""")


class Wording:
    """Folded words, with numbers as `<digits>` and signs as words of their own."""

    def __init__(self, text: str, language: Language) -> None:
        text = _HALF_OF_DAY.sub(r"\1m", _TRAILING_OFF.sub("…", fold(text)))
        if "en" in language.understood:  # Elsewhere "um" and "er" are words.
            text = _HESITATION.sub("", text)
        text = text.replace("曜日", "曜")
        words: list[str] = []
        self.breaks = {0}
        for at, part in enumerate(_MARK.split(spell_signs(text))):
            if at % 2 == 0:
                words += spoken_words(part, language)
            elif part not in ".,!¡;:–—。、।":
                words.append(part)
            self.breaks.add(len(words))
        self.words: Words = tuple(words)

    def clauses(self, start: int = 0) -> list[Words]:
        edges = sorted({start, *(at for at in self.breaks if at > start)})
        return [self.words[left:right] for left, right in pairwise(edges)]


def is_number(word: str) -> bool:
    return word[0] == "<" and word[-1] == ">"


def _listed_words(phrase: str, language: Language) -> Words:
    """Thousands of phrases share a few hundred words, and each of those is read only once."""
    words = tuple(word for part in phrase.split() for word in _part_words(part, language))
    return Wording(phrase, language).words if any(map(is_number, words)) else words


@lru_cache(4096)
def _part_words(part: str, language: Language) -> Words:
    return Wording(part, language).words


class Lexicon:
    """Phrases, each of a kind. One that is listed twice is of the later kind."""

    def __init__(self, kinds: Mapping[str, Iterable[str]], language: Language) -> None:
        self._listed, self._language = kinds, language

    @cached_property  # Most programs that import this never judge an answer.
    def _kinds(self) -> dict[Words, str]:
        return {
            _listed_words(it, self._language): kind
            for kind, listed in self._listed.items()
            for it in listed
        }

    @cached_property
    def _starts(self) -> set[Words]:
        return {it[: size + 1] for it in self._kinds for size in range(len(it))}

    def match(self, words: Words, at: int = 0) -> tuple[str, int]:
        """The kind and end of the longest phrase that begins here. With none, `("", at)`."""
        found = "", at
        for end in range(at + 1, len(words) + 1):
            if words[at:end] not in self._starts:
                break
            if kind := self._kinds.get(words[at:end]):
                found = kind, end
        return found

    def find(self, words: Words) -> list[tuple[str, int, int]]:
        """The kind, start and end of each phrase, from left to right and with no overlap."""
        found, at = [], 0
        while at < len(words):
            kind, end = self.match(words, at)
            if kind:
                found.append((kind, at, end))
            at = max(end, at + 1)
        return found
