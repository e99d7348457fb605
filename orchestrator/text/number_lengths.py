"""How many digits a dictated number has, by what it is called and how it begins."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Length:
    usual: tuple[int, ...]
    by_start: Mapping[str, int] = field(default_factory=dict)
    """The fewest digits of a number that begins so. The longest start that fits counts."""

    def is_reached_by(self, figures: str) -> bool:
        """`figures` has a character for each digit, perhaps after a "+"."""
        start = max(filter(figures.startswith, self.by_start), key=len, default="")
        lengths = (self.by_start[start],) if start else self.usual
        digits = len(figures.removeprefix("+"))
        return digits in lengths or digits > max(lengths)


# With its country's code. Few have under 11 digits.
_INTERNATIONAL = {"": 11} | dict.fromkeys(("44", "49", "52", "55", "86", "91", "351"), 12)


def phone(digits: int, by_start: Mapping[str, int]) -> Length:
    after_plus = {f"+{code}": length for code, length in _INTERNATIONAL.items()}
    after_zeros = {f"00{code}": length + 2 for code, length in _INTERNATIONAL.items()}
    return Length((digits,), {**after_plus, **after_zeros, **by_start})


CARD = Length((16,), {"34": 15, "37": 15})  # American Express.

_COUNTS = {"three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9, "ten": 10}
_STATED = re.compile(rf"\b(\d\d?|{'|'.join(_COUNTS)})[ -]digit|(?<!\d)(\d\d?)桁|\blast (four|4)\b")
# The first that is named counts.
_NAMED = {
    re.compile(r"\bzip\b"): Length((5, 9)),
    re.compile(r"郵便番号"): Length((7,)),
    re.compile(r"\b(?:cvv|cvc|security code)\b"): Length((3, 4)),
    re.compile(r"\bcard number|かーど番号"): CARD,
    re.compile(r"\bsocial security"): Length((9,)),
    re.compile(r"(?:phone|mobile|cell|callback|contact) number|reach (?:you|me)"): phone(
        10, {"1": 11}
    ),
    re.compile(r"電話"): phone(10, dict.fromkeys(("050", "070", "080", "090"), 11)),
}


def length_named_in(words: str) -> Length | None:
    """`words` are English or Japanese, and folded."""
    if stated := _STATED.search(words):
        count = stated[stated.lastindex or 0]
        return Length((_COUNTS.get(count) or int(count),))
    return next((length for name, length in _NAMED.items() if name.search(words)), None)
