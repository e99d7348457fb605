"""Where a voice can stop: sentence ends, clause marks and, failing those, between words."""

import re
from typing import Literal

from orchestrator.text.abbreviations import is_shortened, may_be_a_date
from orchestrator.text.script import CLOSERS, PAUSES, STOPS, THAI, UNSPACED, is_unspaced

_TAG_BODY = r"""[A-Za-z](?:=[\w.]++|[A-Za-z0-9_:/= -]|"[^"<>\n]*+"|'[^'<>\n]*+')*+"""
_TAG = rf"</?{_TAG_BODY}>"
_OPEN_TAG = rf"""</?(?:{_TAG_BODY}(?:"[^"<>\n]*+|'[^'<>\n]*+)?)?\Z"""
_MARKS = STOPS + PAUSES
_EMOJI = "\u200d\u2600-\u27bf\ufe0f\U0001f000-\U0001faff"
# Elsewhere these open a quotation.
_GERMAN_CLOSER = r"(?<=[.!?])[“‘«](?=\s)"

CANDIDATE = re.compile(
    rf"(?=[{_MARKS}\n<]|(?<=[{THAI}]) )"
    rf"(?:(?P<tag>{_TAG})|{_OPEN_TAG}|(?!<)"
    rf"(?P<marks>(?:[{_MARKS}{re.escape(CLOSERS)}{_EMOJI}]++|</\w++>|{_GERMAN_CLOSER})*+)"
    rf"(?P<gap>(?:[^\w<]++|_|{_TAG}|(?!{_OPEN_TAG})<)*+)(?P<next>\w)?)"
)
"""A tag, or punctuation up to the next letter. Thai has a space where others have punctuation."""

_NOT_MARKS = re.compile(f"[^{_MARKS}]")
_TAGS = re.compile(_TAG)
_ANY_TAG = re.compile(f"{_TAG}|{_OPEN_TAG}")
_LETTER = re.compile(r"[^\W_]")
_LAST_LETTER = re.compile(r".*[^\W_]", re.DOTALL)
_LAST_SPACE = re.compile(r".*\S(?=\s)", re.DOTALL)
_LAST_UNSPACED = re.compile(rf".*[{UNSPACED}](?=[^\W_])", re.DOTALL)
_THAI_LETTER = re.compile(f"[{THAI}]")
_THAI_ENDINGS = ("ครับ", "ค่ะ", "คะ")
# The Greek question mark and the Armenian full stop, as keyboards type them.
_LOOKALIKE_STOP = re.compile("[\u0386-\u03ce\u1f00-\u1ffc];|[\u0531-\u0587]:")
_GERMAN_QUOTATION = re.compile("„[^“”]*+[“”]")

_QUOTES = {"「": "」", "『": "』", "“": "”", "｢": "｣", "„": "“"}
_PARTICLES = "とっのをがはもにや"
_BRACKETS = ("()", "[]", "{}", "（）", "【】", "《》", "〈〉", "［］", "«»")
_OPEN_SINGLE_QUOTE = re.compile(r"(?<!\S)['‘](?:[^'’]|['’](?=\w))*+\Z")
_PLAIN_WORD = re.compile(r"[^\W\d_](?:[^\W\d_]|['’-])++")
# After these, "shop." may go on as "shop.example".
_ADDRESS_AHEAD = re.compile(
    r"[@/]|\b(?:e-?mail|mail|address|(?:web)?site|url|link|domain|file|visit|www)\b"
    r"|\b(?:at|on|to|unter|en) \S+\Z",
    re.IGNORECASE,
)
# Names that often go on after a dot. To wait after every name would delay ordinary replies.
_NAME_BEFORE_A_DOT = re.compile(
    r"(?:Node|Next|Nuxt|Nest|Vue|React|Angular|Express|Ember|Three|Chart|Socket|ASP"
    r"|Amazon|Booking|Hotels)\Z"
)

Boundary = Literal["sentence", "clause"]


def is_speakable(text: str) -> bool:
    """Whether there is a letter or a digit outside tags."""
    return _LETTER.search(_TAGS.sub("", text)) is not None


def in_quotation(head: str) -> bool:
    head = _GERMAN_QUOTATION.sub("", head)
    return any(
        head.rfind(left) > head.rfind(right) or head.count(left) > head.count(right)
        for left, right in _QUOTES.items()
    )


def is_enclosed(text: str) -> bool:
    """Whether a closing quote or bracket is still to come."""
    return bool(
        in_quotation(text)
        or text.count('"') % 2
        or _OPEN_SINGLE_QUOTE.search(text)
        or any(text.count(pair[0]) > text.count(pair[1]) for pair in _BRACKETS)
    )


def ends_plainly(text: str) -> bool:
    """Whether the last mark can be taken for a sentence's end without seeing what follows."""
    head, mark = text[:-1], text[-1:]
    if not mark or mark not in STOPS or mark == "…" or "<" in head or not is_speakable(head):
        return False
    word = head.split()[-1]
    if mark not in ".．":
        return "/" not in word and word[-1] not in STOPS
    return bool(
        _PLAIN_WORD.fullmatch(word)
        and (len(word) > 2 or word.islower())  # "Ph.D."
        and not is_shortened(head, "a")
        and not _NAME_BEFORE_A_DOT.match(word)
        and not _ADDRESS_AHEAD.search(head)
    )


def is_finished(found: re.Match[str]) -> bool:
    """Whether enough has followed a `CANDIDATE` to tell what it is."""
    if found["tag"] or not found["next"]:
        return bool(found["tag"])
    head, rest = found.string[: found.start()], found.string[found.start("next") :]
    return not (found["marks"] == "." and may_be_a_date(head, rest))


def classify(found: re.Match[str]) -> tuple[Boundary | None, int]:
    """What a finished `CANDIDATE` ends, if anything, and where the cut falls."""
    text, marks, gap, after = found.string, found["marks"], found["gap"], found["next"]
    cut = found.end("marks")
    if "\n" in gap:
        return "sentence", len(text[: cut + gap.index("\n")].rstrip())
    head = text[: found.start()]
    if not marks:
        if head.endswith(_THAI_ENDINGS):
            return "sentence", cut
        return ("clause" if _THAI_LETTER.match(after) else None), cut
    if marks[-1] in CLOSERS and not gap and after in _PARTICLES:
        return None, cut
    if any(stop in marks for stop in "。！？｡"):
        return "sentence", cut
    mark = marks[-1] if marks[-1] in _MARKS else _NOT_MARKS.sub("", marks)[-1]
    if head[-1:].isdigit() and after.isdigit() and (mark == "," or not gap):
        return None, cut
    if mark.isascii() and not gap[:1].isspace() and not is_unspaced(head[-1:]):
        return None, cut
    if mark.isascii() and not gap and after.isascii():
        return None, cut
    if _LOOKALIKE_STOP.match(head[-1:] + mark):
        return "sentence", cut
    if mark in PAUSES or mark == "…" or ".." in marks:
        return "clause", cut
    if marks[-1] in CLOSERS + "“‘«" and after.islower():
        return None, cut
    shortened = marks in (".", "．") and is_shortened(head, text[found.start("next") :])
    return (None if shortened else "sentence"), cut


def last_space(text: str) -> int:
    """The last cut at a space that is outside tags and has words on both sides, or 0."""
    return _last_cut(_LAST_SPACE, _hide_tags(text))


def forced_cut(text: str) -> int:
    """The least harmful cut in text that has no punctuation to cut at."""
    bare = _hide_tags(text)
    if cut := _last_cut(_LAST_SPACE, bare) or _last_cut(_LAST_UNSPACED, bare):
        return cut
    if bare[-1].isalnum():
        return len(text) - 1
    tags = [tag.start() for tag in _ANY_TAG.finditer(text) if tag.end() == len(text)]
    return tags[0] if tags and tags[0] else len(text)


def _hide_tags(text: str) -> str:
    return _ANY_TAG.sub(lambda tag: "<" * len(tag[0]), text)


def _last_cut(pattern: re.Pattern[str], text: str) -> int:
    words = _LAST_LETTER.match(text)
    head = pattern.match(text, 0, words.end()) if words else None
    return head.end() if head and _LETTER.search(head[0]) else 0
