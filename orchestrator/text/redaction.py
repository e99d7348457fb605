"""Replaces e-mail addresses, phone and card numbers and listed names, and keeps all other words."""

import re
from collections import Counter
from collections.abc import Iterable

from orchestrator.text.script import UNSPACED, fold

PHONE_DIGITS = 7
CARD_DIGITS = 13

# A letter with the marks that belong to it, such as a half-width ﾞ.
_CLUSTER = re.compile(".[\u0300-\u036f\u3099\u309a\uff9e\uff9f]*", re.DOTALL)
_LETTER = rf"[^\W_{UNSPACED}]"
_ADDRESS = rf"(?:{_LETTER}|[._%+'-])"
_EMAIL = rf"(?<!{_ADDRESS}){_ADDRESS}++ ?@ ?(?:{_LETTER}|-)++(?:\.(?:{_LETTER}|-)++)+"
_DATE = r"(?:19|20)\d\d[-./](?:1[0-2]|0?[1-9])[-./](?:3[01]|[12]\d|0?[1-9])(?![-./]?\d)"
# An ASR often writes a number as it was said.
_UNIT = "one|two|three|four|five|six|seven|eight|nine"
_TEEN = "ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
_TENS = "(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
_KANA = fold("ぜろ|れい|まる|いち|に|さん|よん|ごう|ご|ろく|なな|しち|はち|きゅう|きゅー")
# Each way to say digits, and how many it adds. "Hundred" adds its own only at a number's end.
_SAID = {
    rf"[\d〇零一二三四五六七八九]|{_KANA}|\b(?:{_UNIT}|zero|oh?|nought|naught|double)\b": 1,
    rf"\b(?:{_TENS}(?:[ -](?:{_UNIT}))?|{_TEEN}|triple|treble|hundred$)\b": 2,
    r"\b(?:quadruple|thousand$)\b": 3,
    r"\b(?:hundred|thousand)\b": 0,
}
_DIGITS = "|".join(_SAID).replace("$", "")
_COUNTED, _COUNTS = re.compile("|".join(f"({way})" for way in _SAID)), list(_SAID.values())
_PAUSE = rf"[\s().,;?!…、。・/‐-―−ー{fold('の')}-]{{0,4}}+"
_FILLER = (
    r"\b(?:u+[hm]+|e+r+m*|[ae]+h+|h*m+|like|sorry|okay|yeah|then|dash|hyphen|space)\b|"
    + fold("えー*っ?と|えー+|あの|うーん|はいふん")
)
_ASIDE = r"(?:let me|let'?s) (?:see|think|check)|(?:hang|hold) on|i mean|it'?s|wait|so"
_GAP = rf"{_PAUSE}(?:(?:{_FILLER}|{_ASIDE}|(?<=hundred )and|and then){_PAUSE}){{0,3}}"
_NUMBER = rf"(?:\+|\bplus )?\(?(?:{_DIGITS})(?:{_GAP}(?:{_DIGITS}))*+"
_AMOUNT = r"[1-9]\d{0,2}(?:,\d{3}){2,}+(?:(?<=000)|(?= ?(?:円|yen|dollars)))(?![,-]?\d)"
_KEPT = rf"{_DATE}|{_AMOUNT}|\d\d?:\d\d(?![-.]?\d)"


class Redactor:
    """Each word of a listed name is replaced by itself too. `replaced` counts by kind."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.replaced: Counter[str] = Counter()
        listed = [words for name in names if (words := _folded(name)[0].split())]
        forms = {r"\s*".join(map(re.escape, words)) for words in listed}
        forms |= {re.escape(word) for words in listed for word in words}
        any_name = "|".join(sorted(forms, key=len, reverse=True)) or "(?!)"
        edge = rf"(?:(?<!{_LETTER})|(?!{_LETTER}))"
        self._private = re.compile(
            rf"(?P<email>{_EMAIL})|(?P<name>{edge}(?:{any_name}){edge})"
            rf"|{_KEPT}|(?P<number>{_NUMBER})"
        )

    def __call__(self, text: str) -> str:
        folded, places = _folded(text)
        pieces: list[str] = []
        at = 0
        for found in self._private.finditer(folded):
            if kind := _kind(found):
                self.replaced[kind] += 1
                pieces += text[at : places[found.start()]], f"[{kind}]"
                at = places[found.end()]
        return "".join([*pieces, text[at:]])


def _kind(found: re.Match[str]) -> str | None:
    if found.lastgroup != "number":
        return found.lastgroup
    digits = sum(_COUNTS[(it.lastindex or 0) - 1] for it in _COUNTED.finditer(found[0]))
    if digits >= CARD_DIGITS and not found[0].startswith(("+", "plus")):
        return "card"
    return "phone" if digits >= PHONE_DIGITS else None


def _folded(text: str) -> tuple[str, list[int]]:
    """The text in one width, case and kana type, and where each character of that came from."""
    pieces, places = [], []
    for cluster in _CLUSTER.finditer(text):
        pieces.append(fold(cluster[0]) or "'")
        places += [cluster.start()] * len(pieces[-1])
    return "".join(pieces), [*places, len(text)]
