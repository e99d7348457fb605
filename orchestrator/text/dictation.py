"""Tells how far a dictated number, date, spelling, e-mail address or street address has got."""

import re
from functools import lru_cache
from itertools import pairwise, starmap, takewhile
from typing import Literal

from orchestrator.text.ending_words import DIGITS, HESITATIONS, MONTHS, ORDINALS
from orchestrator.text.language import EndingWords, Language, Templates, expand
from orchestrator.text.number_lengths import CARD, Length, length_named_in, phone
from orchestrator.text.read_back import spoken_words
from orchestrator.text.script import fold

Progress = Literal["dictating", "maybe_dictated", "dictated"]

_ANY_NUMBER = re.compile(r"\b(?:number(?! of)|code|postcode|pin|id|reference|account)\b|番号")
_COUNTING = re.compile(r"\bhow (?:many|much|old|long)\b|\bwhat (?:time|day|date|year)\b")
_FEWEST_OF_A_CODE = 4
_USUAL_PHONE_DIGITS = (10, 11)
_TENS_STEMS = ("twen", "thir", "for", "fif", "six", "seven", "eigh", "nine")
_TENS = re.compile(f"({'|'.join(_TENS_STEMS)})ty")
_TEENS = re.compile(r"ten|eleven|twelve|\w+teen|hundred")
_FIGURES = {
    word: str(value)
    for value, words in enumerate(
        (
            *("zero oh ぜろ れい 〇", "one いち 一", "two にー 二", "three さん 三"),
            *("four よん 四", "five ごー 五", "six ろく 六", "seven なな 七"),
            *("eight はち 八", "nine きゅう きゅー 九"),
        )
    )
    for word in words.split()
}
_JA_DIGIT = re.compile("|".join(it for it in _FIGURES if not it.isascii()))
_JA_DIGITS = re.compile(rf"(?:{_JA_DIGIT.pattern}|[\dの、 ー-]){{3,}}$")
_AMOUNT = re.compile(r"(?:[$£€¥]\d[\d,.]*|\d[:/]\d+|\d\.\d\d?|\d,\d{3})\W*$")
_BIRTH_DATE = re.compile(r"\b(?:date of birth|birth ?date|dob|when were you born)\b")
_AGE = re.compile(r"\b(?:i'm|i am|aged?|age is),? (?:\w+ty[ -])?\w+$")
_DATE_FIGURE = re.compile(r"\d{1,4}(?:st|nd|rd|th)?|thousand")

_ABBREVIATIONS = {"am", "pm", "ok", "tv", "id", "uk", "us", "usa", "gp", "dc", "la"}
_SPELLING_ALPHABET = re.compile(r"(?<![\w'])(?!i like)([a-z]),? (?:as in \w+|(?:for|like) \1\w+)$")

_EMAIL = re.compile(r"\be-?mail\b|めーる")
_EMAIL_BEGUN = re.compile(r"@|\b(?:dot|underscore)\b|\be-?mail(?: address)?(?: is|'s)\b|あっと")
_DOMAIN_END = re.compile(
    r"(?:\w\.|\bdot |どっと)(?:com|org|net|edu|gov|io|ai|info|uk|ca|au|de|fr|in|jp|こむ)$"
)
_ADDRESS = re.compile(r"\baddress\b|\b(?:live|located) at\b|住所")
_ADDRESS_BEGUN = re.compile(
    r"\b(?:north|south|east|west|apartment|apt|suite|unit|flat)$|(?:[都道府県市区町]|丁目)$"
)
_STREET = re.compile(r"\b(?:street|st|road|rd|avenue|ave|drive|lane|boulevard|way|court|place)\b")
_POSTCODE = re.compile(r"\b[a-z]{1,2}\d\w? ?\d[a-z]{2}$")


def progress(
    text: str, words: list[str], asked: str, language: Language | None = None
) -> Progress | None:
    """`text` is the turn, folded and without its last mark. None if it ends in no dictation.

    English and Japanese words are known here. Another `language` has its own in its file.
    """
    words = [word for word in words if word not in HESITATIONS]
    return (
        _email(text, asked)
        or _address(text, words, asked)
        or _birth_date(text, words, asked)
        or (_listed_numbers(language).progress(text, asked) if language else None)
        or _number(text, words, asked)
        or _spelling(text, words)
    )


def _email(text: str, asked: str) -> Progress | None:
    if _DOMAIN_END.search(text):
        return "dictated"
    if _EMAIL_BEGUN.search(text[-40:]) and not re.search(r"\.\w\w|\bdot (?:com|org|net)", text):
        return "dictating"
    return "dictating" if _EMAIL.search(asked) and _is_bare_value(text) else None


def _address(text: str, words: list[str], asked: str) -> Progress | None:
    about = f"{asked} {text}"
    if not words or not _ADDRESS.search(about) or _EMAIL.search(about):
        return None
    digits, street = len(_trailing_figures(text, words)), _STREET.search(text)
    if _POSTCODE.search(text) or (street and digits in (5, 9)):
        return "dictated"
    if _ADDRESS_BEGUN.search(text) or (digits and not street and text.isascii()):
        return "dictating"
    has_number = any(_digits_in(word) for word in words[-4:])
    if street and street.end() == len(text):
        return "maybe_dictated"  # The town may follow.
    return None if not has_number else "maybe_dictated" if street or digits else "dictating"


def _birth_date(text: str, words: list[str], asked: str) -> Progress | None:
    """It has a day, a month and a year."""
    if not (words and _is_of_a_date(words[-1]) and _BIRTH_DATE.search(f"{asked} {text}")):
        return None
    if _AGE.search(text):
        return None
    parts = sum(map(_is_of_a_date, words)) - sum(
        bool(_TENS.fullmatch(word)) and (after in DIGITS or after in ORDINALS)
        for word, after in pairwise(words)
    )
    if parts < 3 or words[-1] in ("nineteen", "oh"):
        return "dictating"
    is_round = _TENS.fullmatch(words[-1]) or words[-1] == "thousand"
    return "maybe_dictated" if is_round else "dictated"


def _is_of_a_date(word: str) -> bool:
    is_listed = word in MONTHS or word in ORDINALS
    return bool(is_listed or _DATE_FIGURE.fullmatch(word) or 0 < _digits_in(word) < 3)


def _number(text: str, words: list[str], asked: str) -> Progress | None:
    figures = _trailing_figures(text, words)
    if not figures or _AMOUNT.search(text) or _COUNTING.search(asked):
        return None
    if words[-1] in ("double", "triple"):
        return "dictating"
    about = f"{asked} {text}"
    one_by_one = sum(1 for _ in takewhile(_is_one_digit, reversed(words))) > 2
    is_code = bool(_ANY_NUMBER.search(about) or re.search(r"\d{3}[ -]\d+$", text))
    if known := _by_length(
        _plus(text, words) + figures, length_named_in(about), one_by_one, is_code
    ):
        return known
    return "maybe_dictated" if len(figures) == 3 and words[-1].isdecimal() else None


def _plus(text: str, words: list[str]) -> str:
    """The "+" before a country's code, whether it is written or spelt."""
    after = (word for before, word in pairwise(words) if before == "plus")
    is_spelt = any(_digits_in(word.strip("<>")) for word in after)
    return "+" if is_spelt or re.search(r"\+ ?\d", text) else ""


def _by_length(
    figures: str, length: Length | None, one_by_one: bool, is_code: bool
) -> Progress | None:
    """`length` is None unless it is known what the number is."""
    if length:
        return "dictated" if length.is_reached_by(figures) else "dictating"
    digits = len(figures.removeprefix("+"))
    if digits in _USUAL_PHONE_DIGITS:
        return "dictated"
    if one_by_one or is_code:
        return "dictating" if digits < _FEWEST_OF_A_CODE or one_by_one else "maybe_dictated"
    return None


class _ListedNumbers:
    """Numbers as a language's file spells and names them."""

    def __init__(self, language: Language) -> None:
        self._language = language
        table = language.endings or EndingWords()

        def any_of(templates: Templates) -> str:
            found = sorted(map(fold, expand(templates)), key=len, reverse=True)
            spelt = ("[ -]?".join(map(re.escape, re.split("[ -]", it))) for it in found if it)
            return f"(?:{'|'.join(spelt) or '(?!)'})"

        def named(templates: Templates) -> re.Pattern[str]:
            return re.compile(any_of(templates) if table.by_letter else rf"\b{any_of(templates)}\b")

        self._lengths = {
            named(table.card_number): CARD,
            named(table.phone_number): phone(table.phone_digits, table.longer_phones),
        }
        self._code = named(table.other_number)
        self._digit = re.compile(any_of(table.digits))
        self._digits = re.compile(rf"\b{self._digit.pattern}+\b")
        # "Quatre-vingt-dix" is two digits, and not the five of its parts.
        words = (word for entry in language.numbers.values for word in entry.split())
        self._compound = named(tuple(word for word in words if "-" in word))

    def progress(self, text: str, asked: str) -> Progress | None:
        figures = self._digits.sub(lambda run: self._digit.sub(self._figure, run[0]), text)
        words = spoken_words(self._compound.sub("99", figures), self._language)
        run = [it[1:-1] for it in takewhile(lambda it: it.startswith("<"), reversed(words))]
        if not run or (run == ["1"] and len(words) > 1):  # It may be an article or a pronoun.
            return None
        about = f"{asked} {text}".replace("'", "")
        length = next((it for name, it in self._lengths.items() if name.search(about)), None)
        if _AMOUNT.search(text) and not length:
            return None
        one_by_one = [len(it) for it in run[:3]] == [1, 1, 1]
        is_code = len(run) > 2 or bool(self._code.search(about))
        return _by_length(_plus(text, words) + "".join(reversed(run)), length, one_by_one, is_code)

    def _figure(self, digit: re.Match[str]) -> str:
        """A 9 stands for a value that the file does not give: no longer number begins with one."""
        word = "".join(spoken_words(digit[0], self._language))
        return f" {word[1] if word.startswith('<') else 9} "


_listed_numbers = lru_cache(64)(_ListedNumbers)


def _trailing_figures(text: str, words: list[str]) -> str:
    """The digits that the turn ends in, with "?" for one whose value is not read."""
    if not text[-1:].isascii() or re.search(r"\dの", text):
        run = _JA_DIGITS.search(text)
        written = _JA_DIGIT.sub(lambda it: _FIGURES[it[0]], run[0]) if run else ""
        return "".join(filter(str.isdecimal, written))
    run_of_words = list(takewhile(lambda it: _digits_in(it) or it == "dash", reversed(words)))
    if run_of_words == ["one"] and len(words) > 1:  # As in "the blue one".
        return ""
    return "".join(starmap(_figures_of, pairwise([*reversed(run_of_words), ""])))


def _figures_of(word: str, after: str) -> str:
    if tens := _TENS.fullmatch(word):  # "Forty two" is two digits, as "forty" is.
        return str(2 + _TENS_STEMS.index(tens[1])) + "0" * (after not in DIGITS)
    if word in ("double", "triple"):
        return _FIGURES.get(after, "?") * _digits_in(word)
    return word if word.isdecimal() else _FIGURES.get(word, "?" * _digits_in(word))


def _digits_in(word: str) -> int:
    if word.isdecimal():
        return len(word)
    if word == "triple" or _TENS.fullmatch(word) or _TEENS.fullmatch(word):
        return 2
    return int(word in DIGITS)


def _is_one_digit(word: str) -> bool:
    return _digits_in(word) == 1


def is_letter(word: str) -> bool:
    return len(word) == 1 and "a" <= word <= "z"


def _spelling(text: str, words: list[str]) -> Progress | None:
    if _SPELLING_ALPHABET.search(text):
        return "dictating"
    letters = list(takewhile(is_letter, reversed(words)))
    spelt = "".join(reversed(letters))
    if len(set(spelt) - {"a", "i"}) == 0 or len(spelt) < 2 or spelt in _ABBREVIATIONS:
        return None
    if spelt in words:
        return "dictated"
    is_begun = len(spelt) < _FEWEST_OF_A_CODE or any(it.startswith(spelt) for it in words)
    return "dictating" if is_begun else "maybe_dictated"


def _is_bare_value(text: str) -> bool:
    """Whether it could be the start of what was asked for, and is no remark about it."""
    return not re.search(r"\b(?:i|you|no|not|don't|yes|com|org|net)\b|です|ません", text)
