"""The question that reads an action back, and whether a speech model really said it."""

import re
from collections.abc import Iterator
from itertools import accumulate, product
from typing import Any

from orchestrator.text.script import UNSPACED, fold

# Asking

_WORDS = {
    "en": {True: "yes", False: "no", None: "none", "": "empty"},
    "ja": {True: "はい", False: "いいえ", None: "なし", "": "空"},
}


def plain_read_back(tool: str, values: dict[str, Any], language: str) -> str:
    """A question that names the tool and every argument."""
    name, details = _name(tool), _pairs(values, language)
    if language == "ja":
        return f"{details}{'で、' if details else ''}{name}を実行してよろしいですか？"
    return f"Shall I go ahead with {name}{': ' if details else ''}{details}?"


def spoken_value(value: Any, language: str) -> str:
    """A JSON value as words on one line."""
    words, comma = (_WORDS["ja"], "、") if language == "ja" else (_WORDS["en"], ", ")
    match value:
        case None | bool():
            return words[value]
        case dict():
            text = _pairs(value, language)
        case list():
            text = comma.join(spoken_value(item, language) for item in value)
        case _:
            text = "".join(char if char.isprintable() else " " for char in str(value))
    return " ".join(text.split()) or words[""]


def _pairs(values: dict[str, Any], language: str) -> str:
    comma, verb = ("、", "は") if language == "ja" else (", ", " is ")
    return comma.join(
        spoken_value(_name(key), language) + verb + spoken_value(value, language)
        for key, value in values.items()
    )


def _name(name: str) -> str:
    return name.replace("_", " ").strip()


# Checking


def was_read_back(read_back: str, transcript: str) -> bool:
    """Whether the transcript ends with the whole read-back, however its numbers are written."""
    written, words = spell_signs(fold(read_back)), spoken_words(spell_signs(fold(transcript)))
    heard = "".join(words)
    places = _starts(heard, [[written]]) or _starts(heard, list(_parts(written)))
    # It must not begin inside a word or a number: "unlock" is not "lock", nor -4 or 2.4 a 4.
    starts = zip(accumulate(map(len, words), initial=0), ["", *words][:-1], strict=False)
    return any(at in places and before not in ("minus", "point") for at, before in starts)


def _starts(heard: str, parts: list[list[str]]) -> set[int]:
    """Where these parts can begin, if they are to reach the end of what was heard."""
    places = {len(heard)}
    for forms in reversed(parts):
        said = {"".join(spoken_words(form)) for form in forms}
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


def _numbered(cardinals: str, ordinals: str, values: range) -> dict[str, int]:
    return {
        word: value
        for words in (cardinals, ordinals)
        for word, value in zip(words.split(), values, strict=True)
    }


_VALUES = {
    **_numbered(
        "one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
        "fifteen sixteen seventeen eighteen nineteen",
        "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth "
        "thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth",
        range(1, 20),
    ),
    **dict(zip(["twenty", "thirty", "forty", "fifty"], range(20, 60, 10), strict=True)),
    **dict(zip(["sixty", "seventy", "eighty", "ninety"], range(60, 100, 10), strict=True)),
    **dict(zip("〇一二三四五六七八九", range(10), strict=True)),
    "zero": 0,
    "零": 0,
    "twentieth": 20,
    "thirtieth": 30,
}
_SCALES = {"十": 10, "百": 100, "千": 1000, "hundred": 100}
_GROUPS = {"万": 10**4, "億": 10**8, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_TOKEN = re.compile(rf"[0-9]+|[^\W_0-9{UNSPACED}]+|[^\s-]")
_NUMBER_DIGITS = 18


def spoken_words(text: str) -> list[str]:
    """Words and unspaced letters, with each number as `<digits>`."""
    tokens = _TOKEN.findall(text)
    words, at = [], 0
    while at < len(tokens):
        token = tokens[at]
        value, end = _number(tokens, at)
        if token.isdigit() and end <= at + 1:
            words.append(f"<{token}>")  # Its leading zeros count.
        elif end > at:
            words.append(f"<{value}>")
        elif token.isalnum() or token in _CURRENCIES:
            words.append(token)
        at = max(end, at + 1)
    return words


def _number(tokens: list[str], start: int) -> tuple[int, int]:
    """The longest number that begins here, and its end. "seven thirty" is two numbers."""
    total = group = small = 0
    room = scale = largest = 10**_NUMBER_DIGITS  # The next value, scale and group must be lower.
    for at in range(start, len(tokens)):
        token = tokens[at]
        is_digits = token.isascii() and token.isdigit() and len(token) < _NUMBER_DIGITS
        value = int(token) if is_digits else _VALUES.get(token)
        # Digits join Japanese scales, as in 1万5000, but never an English word.
        joins = at == start or (value and not (is_digits and tokens[at - 1].isascii()))
        if value is not None and value < room and joins:
            small += value
            room = 10 if not is_digits and value >= 20 else 0
        elif _SCALES.get(token, scale) < scale and (small or at == start or room):
            room = scale = _SCALES[token]
            group, small = group + (small or 1) * scale, 0
        elif _GROUPS.get(token, largest) < largest and group + small:
            room = scale = largest = _GROUPS[token]
            total, group, small = total + (group + small) * largest, 0, 0
        elif not (token == "and" and at > start and room >= 100 and _is_small(tokens, at + 1)):
            return total + group + small, at
    return total + group + small, len(tokens)


def _is_small(tokens: list[str], at: int) -> bool:
    return at < len(tokens) and bool(_VALUES.get(tokens[at]))
