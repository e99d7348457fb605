"""Character classes and word units for scripts with and without spaces."""

import re

UNSPACED = (
    "々-〇\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
"""Japanese and Chinese letters, for use inside a regular expression's `[]`."""

STOPS = ".!?…。！？．｡"
PAUSES = ",;:—、，；：､"
CLOSERS = "\"')]}”’»」』）】》〉］｣"

_UNIT = re.compile(rf"[^\W_{UNSPACED}]+|[{UNSPACED}]")
_UNSPACED = re.compile(f"[{UNSPACED}]")


def is_unspaced(char: str) -> bool:
    return _UNSPACED.match(char) is not None


def units(text: str) -> list[str]:
    """The words of spaced scripts and the single letters of unspaced ones."""
    return _UNIT.findall(text)


def is_phrase(run: list[str]) -> bool:
    """Whether these units amount to three words or six unspaced letters."""
    return sum(1 if is_unspaced(unit) else 2 for unit in run[:6]) >= 6
