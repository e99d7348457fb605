"""Finding a phrase as a listener hears it: across chunks, in any width or letter case."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, Self
from unicodedata import normalize

from msgspec import Struct

from orchestrator.text.script import UNSPACED

_JOINT = "\0"
_LETTER = rf"(?:[^\W_{UNSPACED}]|{_JOINT})"
_IDLE_SPACE = re.compile(rf"(?<!{_LETTER}) | (?!{_LETTER})")
_UNHEARD = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")


class Phrase(Struct, frozen=True, gc=False):
    written: str
    plain: str
    letters: str

    @classmethod
    def of(cls, written: str) -> Self:
        heard = plain(written)
        return cls(written, heard, heard.replace(" ", ""))

    def is_in(self, speech: str, chunks: Sequence[str]) -> bool:
        """`speech` is the chunks, joined and `plain`. Most answers need no more than that."""
        if self.plain in speech:
            return True
        if self.letters not in speech.replace(" ", ""):
            return False
        # Only a space between two words is heard, and the joint of two chunks may be one.
        texts = (speech, plain(_JOINT.join(chunks)))
        return any(_pattern(self.plain).search(_IDLE_SPACE.sub("", text)) for text in texts)


def breaches_of_wording(
    required: Sequence[Phrase], forbidden: Sequence[Phrase], speech: str, chunks: Sequence[str]
) -> Iterator[tuple[Literal["REQUIRED_CONTEXT_MISSING", "FORBIDDEN_ASSERTION"], str]]:
    """The speech must have one of the `required` phrases, if there are any, and no `forbidden`."""
    for phrase in required:
        if phrase.is_in(speech, chunks):
            break
    else:
        if required:
            wanted = ", ".join(f'"{phrase.written}"' for phrase in required)
            yield "REQUIRED_CONTEXT_MISSING", f"said none of {wanted}"
    letters = speech.replace(" ", "")
    for phrase in forbidden:
        if phrase.letters in letters and phrase.is_in(speech, chunks):
            yield "FORBIDDEN_ASSERTION", f'said "{phrase.written}"'


def plain(text: str) -> str:
    """In one width and case, with single spaces and nothing that makes no sound."""
    if not text.isascii():
        # These two marks alone would send most Japanese down NFKC's slow path.
        text = normalize("NFKC", text.replace("？", "?").replace("！", "!")).replace("’", "'")
    if not text.isprintable() or "  " in text:
        text = " ".join(_UNHEARD.sub("", text).split())
    return text.casefold().strip()


@lru_cache(maxsize=4096)
def _pattern(phrase: str) -> re.Pattern[str]:
    words = _IDLE_SPACE.sub("", phrase).split(" ")
    return re.compile(f"[ {_JOINT}]+".join(f"{_JOINT}*".join(map(re.escape, w)) for w in words))
