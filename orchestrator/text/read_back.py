"""The question that reads an action back, and whether a speech model really said it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, product
from typing import Any

from orchestrator.errors import ConfigError
from orchestrator.text.language import Language, ReadBackWords, language_of
from orchestrator.text.script import UNSPACED, fold

# Asking


def wording(language: Language) -> ReadBackWords:
    if language.read_back is None:
        raise ConfigError(
            f"language {language.code} has no words to read an action back: give it a file with "
            "[read_back], or give the tool a `read_back` function"
        )
    return language.read_back


def plain_read_back(tool: str, values: dict[str, Any], language: Language) -> str:
    """A question that names the tool and every argument."""
    words = wording(language)
    question = words.question if values else words.bare_question
    return question.format(tool=_name(tool), details=_pairs(values, language))


def spoken_value(value: Any, language: Language) -> str:
    """A JSON value as words on one line."""
    match value:
        case None:
            return wording(language).none
        case bool():
            return wording(language).yes if value else wording(language).no
        case dict():
            text = _pairs(value, language)
        case list():
            text = wording(language).comma.join(spoken_value(item, language) for item in value)
        case _:
            text = "".join(char if char.isprintable() else " " for char in str(value))
    return " ".join(text.split()) or wording(language).empty


def _pairs(values: dict[str, Any], language: Language) -> str:
    words = wording(language)
    return words.comma.join(
        words.pair.format(name=spoken_value(_name(key), language), value=spoken_value(it, language))
        for key, it in values.items()
    )


def _name(name: str) -> str:
    return name.replace("_", " ").strip()


# Checking


def was_read_back(read_back: str, transcript: str, language: str | Language = "en") -> bool:
    """Whether the transcript ends with the whole read-back, however its numbers are written."""
    language, written = language_of(language), spell_signs(fold(read_back))
    words = spoken_words(spell_signs(fold(transcript)), language)
    heard = "".join(words)
    places = _starts(heard, [[written]], language) or _starts(heard, [*_parts(written)], language)
    # It must not begin inside a word or a number: "unlock" is not "lock", nor -4 or 2.4 a 4.
    starts = zip(accumulate(map(len, words), initial=0), ["", *words][:-1], strict=False)
    return any(at in places and before not in ("minus", "point") for at, before in starts)


def _starts(heard: str, parts: list[list[str]], language: Language) -> set[int]:
    """Where these parts can begin, if they are to reach the end of what was heard."""
    places = {len(heard)}
    for forms in reversed(parts):
        said = {"".join(spoken_words(form, language)) for form in forms}
        places = {at - len(form) for at in places for form in said if heard.endswith(form, 0, at)}
    return places


_MONTHS = "january february march april may june july august september october november december"
_PART = re.compile(
    r"(?<![0-9万億千百])(?:"
    r"(?P<date>[0-9]{4}-(?:0[1-9]|1[0-2])-[0-9]{2})|(?P<time>[0-9]{1,2}:[0-9]{2})"
    r"|(?P<digits>(?<=point )[0-9]++|0[0-9]++|[0-9]{3,}+))(?![0-9万億千百])"
    r"|(?<=[a-z])\.(?=[a-z])"
)


def _parts(text: str) -> Iterator[list[str]]:
    """The read-back in pieces, each with the ways in which it may be said."""
    at = 0
    for found in _PART.finditer(text):
        yield [text[at : found.start()]]
        at, written = found.end(), found[0]
        match found.lastgroup:
            case "date":
                yield [written, *_date_forms(*map(int, written.split("-")))]
            case "time":
                yield [written, *_time_forms(*map(int, written.split(":")))]
            case "digits":
                yield [written, " ".join(written), " ".join(written).replace("0", "oh")]
            case _:
                yield ["", "dot", "どっと"]
    yield [text[at:]]


def _date_forms(year: int, month: int, day: int) -> list[str]:
    name = _MONTHS.split()[month - 1]
    days = (f"{name} {day}", f"{name} the {day}", f"{day} {name}", f"the {day} of {name}")
    years = (f"{year}", f"{year // 100} {year % 100}")
    return [f"{year}年{month}月{day}日", *map(" ".join, product(days, years))]


def _time_forms(hour: int, minute: int) -> list[str]:
    english = [f" {minute:02}", f" oh {minute}"] if minute < 10 else [f" {minute}"]
    japanese = [f"時{minute}分", *["時半"] * (minute == 30)]
    if not minute:
        english, japanese = [" 00", "", " oclock"], [*japanese, "時"]
    forms = [f"{hour}{rest}" for rest in english + japanese]
    if hour < 24:
        half, prefix = ("am", "午前") if hour < 12 else ("pm", "午後")
        forms += [f"{hour % 12 or 12}{rest} {half}" for rest in english]
        forms += [f"{prefix}{hour % 12}{rest}" for rest in japanese]
    return forms


_CURRENCIES = {"$": "dollar", "€": "euro", "£": "pound", "¥": "円"}
_DIGIT = "[0-9〇零一二三四五六七八九]"
_SIGNS = [
    (re.compile(pattern), spelled)
    for pattern, spelled in {
        r"(?<=[0-9]),(?=[0-9]{3}(?![0-9]))": "",
        r"(?<=[0-9])(?:st|nd|rd|th)\b": "",
        **{
            rf"{re.escape(sign)}([0-9]++(?:\.[0-9]++)?)": rf"\1 {name} "
            for sign, name in _CURRENCIES.items()
        },
        r"(?<![a-z0-9])[-−](?=\.?[0-9])|まいなす": " minus ",
        r"(?<![a-z.])\.(?=[0-9])": " point ",
        f"(?<={_DIGIT}|十)点(?={_DIGIT})": " point ",
        r"\b(dollar|euro|pound)s\b": r"\1",
        r"\byen\b": "円",
        "%|ぱーせんと": " percent ",
        "@": " at ",
        "&": " and ",
        r"\+": " plus ",
    }.items()
]


def spell_signs(text: str) -> str:
    """Punctuation that is part of a value, as the words that say it."""
    for sign, spelled in _SIGNS:
        text = sign.sub(spelled, text)
    return text


class _Numerals:
    def __init__(self, language: Language) -> None:
        tables = [it.numbers for it in language.understood.values()]
        self.values, self.scales, self.groups = (
            {
                fold(word): int(value)
                for table in tables
                for value, *words in map(str.split, getattr(table, key))
                for word in words
            }
            for key in ("values", "scales", "groups")
        )
        self.joiners = {fold(word) for table in tables for word in table.joiners}
        # English says "a hundred and five", but "twenty and five" is two numbers.
        self.least_joined = 100 if "en" in language.understood else 10


_numerals = lru_cache(64)(_Numerals)
_TOKEN = re.compile(rf"[0-9]+|[^\W_0-9{UNSPACED}]+|[^\s-]")
_NUMBER_DIGITS = 18


def spoken_words(text: str, language: Language) -> list[str]:
    """Words and unspaced letters, with each number as `<digits>`."""
    tokens, numerals = _TOKEN.findall(text), _numerals(language)
    words, at = [], 0
    while at < len(tokens):
        token = tokens[at]
        value, end = _number(tokens, at, numerals)
        if token.isdigit() and end <= at + 1:
            words.append(f"<{token}>")  # Its leading zeros count.
        elif end > at:
            words.append(f"<{value}>")
        elif token.isalnum() or token in _CURRENCIES:
            words.append(token)
        at = max(end, at + 1)
    return words


def _number(tokens: list[str], start: int, numerals: _Numerals) -> tuple[int, int]:
    """The longest number that begins here, and its end. "seven thirty" is two numbers."""
    total = group = small = 0
    room = scale = largest = 10**_NUMBER_DIGITS  # The next value, scale and group must be lower.
    for at in range(start, len(tokens)):
        token = tokens[at]
        is_digits = token.isascii() and token.isdigit() and len(token) < _NUMBER_DIGITS
        value = int(token) if is_digits else numerals.values.get(token)
        # Digits join Japanese scales, as in 1万5000, but never an English word.
        joins = at == start or (value and not (is_digits and tokens[at - 1].isascii()))
        if value is not None and value < room and joins:
            small += value
            room = 0 if is_digits or value < 20 or value % 10 else 10 if value % 100 else 100
        elif numerals.scales.get(token, scale) < scale and (small or at == start or room):
            room = scale = numerals.scales[token]
            group, small = group + (small or 1) * scale, 0
        elif numerals.groups.get(token, largest) < largest and group + small:
            room = scale = largest = numerals.groups[token]
            total, group, small = total + (group + small) * largest, 0, 0
        elif not (at > start and room >= numerals.least_joined and _joins(tokens, at, numerals)):
            return total + group + small, at
    return total + group + small, len(tokens)


def _joins(tokens: list[str], at: int, numerals: _Numerals) -> bool:
    after = "".join(tokens[at + 1 : at + 2])
    return tokens[at] in numerals.joiners and bool(numerals.values.get(after))
