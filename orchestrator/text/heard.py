"""How much of a text was heard, and whether a text was left unfinished."""

import re
from unicodedata import category

from orchestrator.text.endings import signs
from orchestrator.text.script import PAUSES, STOPS, UNSPACED, is_phrase, units

_IN_WORD = rf"[^\s—、。！？「」{UNSPACED}]"
_WORD = re.compile(f"{_IN_WORD}*")
_JOINER = "\u200d"
_MODIFIER = re.compile(f"[{_JOINER}\uff9e\uff9f\U0001f3fb-\U0001f3ff]")
_TO_LAST_LETTER = re.compile(r".*[^\W_]", re.DOTALL)
_TAIL_CHARS = 40
_OPEN_ENDS = frozenset(("never_last", "preposition", "auxiliary"))
# A Japanese verb ends in kana. Here a subject or an object is followed by none.
_LACKS_VERB = re.compile("[はがを][^ぁ-ゖ、。！？]*[一-鿿]$")


def heard_prefix(text: str, chars: int, estimated: bool) -> str:
    """The first `chars` characters. An estimate never claims part of a spaced word."""
    cut = max(0, min(chars, len(text)))
    while 0 < cut < len(text) and _is_joined(text[cut - 1], text[cut]):
        cut -= 1
    if estimated and units(_leading_word(text[cut:])):
        cut -= len(_leading_word(text[:cut][::-1]))
    return text[:cut].strip()


def next_word_start(text: str, chars: int) -> int:
    """The first place, from `chars` on, that is not inside a spaced word."""
    return chars and chars + len(_leading_word(text[chars:]))


def ends_mid_sentence(text: str) -> bool:
    """Whether a reply seems cut off: at a comma, or at a word that needs another after it.

    A missing full stop shows nothing, since transcripts often have none.
    """
    words = _TO_LAST_LETTER.match(text)
    if words is None:
        return False
    marks = [char for char in text[words.end() :] if char in STOPS or char in PAUSES]
    if marks:
        return marks[-1] in PAUSES
    if not is_phrase(units(text)):
        return False
    return bool(_LACKS_VERB.search(words[0][-_TAIL_CHARS:]) or _OPEN_ENDS & set(signs(words[0])))


def _is_joined(before: str, after: str) -> bool:
    return before == _JOINER or category(after)[0] == "M" or _MODIFIER.match(after) is not None


def _leading_word(text: str) -> str:
    word = _WORD.match(text)
    return word[0] if word else ""
