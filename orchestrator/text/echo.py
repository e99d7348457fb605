"""Lines a transcript up with the bot's speech, to tell its own voice from the user's."""

from difflib import SequenceMatcher

from msgspec import Struct

from orchestrator.text.script import fold, is_phrase, is_unspaced, units

MS_PER_LETTER = 60
# The line's delay, and the error of a position that is estimated from the text.
ECHO_DELAY_MS = 250
POSITION_ERROR_MS = 400
# A voice detector needs up to this much sound before it reports speech.
DETECTOR_LAG_MS = 350
_LONGEST_ECHO_UNITS = 100


class Playing(Struct, frozen=True):
    """Where the bot was in its words when the user's speech was noticed."""

    heard: str = ""
    unheard: str = ""
    silent_ms: int = 0
    """How long it had been silent by then."""
    noticed_after_ms: int = 0
    """How much earlier the speech may really have begun."""
    pace: float = 1
    """How many times faster than a usual voice it speaks."""
    turn_before: str = ""
    """The end of the bot's turn before, if the speech may have begun between the two."""

    def spoken_between(self, from_ms: int, to_ms: int) -> tuple[int, int]:
        """Which characters of `heard + unheard` fall in this time, counted from that moment."""
        return self._place(from_ms), self._place(to_ms)

    def _place(self, ms: int) -> int:
        ms += self.silent_ms
        away = self.unheard if ms > 0 else reversed(self.heard)
        chars, left = 0, abs(ms) * self.pace
        for char in away:
            if (left := left - duration_ms(char)) < 0:
                break
            chars += 1
        return len(self.heard) + (chars if ms > 0 else -chars)


def duration_ms(text: str) -> int:
    """How long a usual voice takes to say this."""
    return MS_PER_LETTER * sum(3 if is_unspaced(char) else 1 for char in text)


def is_echo(words: list[str], playing: Playing, final: bool) -> bool:
    """An echo begins with what was being played as it began. A person repeats words later."""
    if final and not is_phrase(words):
        return False
    said = playing.heard + playing.unheard
    first, last = playing.spoken_between(
        -ECHO_DELAY_MS - playing.noticed_after_ms, POSITION_ERROR_MS
    )
    said_words, words = units(fold(said)), words[:_LONGEST_ECHO_UNITS]
    starts = range(len(units(fold(said[:first]))), len(units(fold(said[: last + 1]))))
    return any(_matches(words, said_words[at : at + len(words) + 1], final) for at in starts)


def is_run_of(words: list[str], echoed: list[str], final: bool) -> bool:
    """Whether these words follow each other among those that are known to have come back."""
    words = words[:_LONGEST_ECHO_UNITS]
    return any(
        _matches(words, echoed[at : at + len(words) + 1], final) for at in range(len(echoed))
    )


def beyond_echo(words: list[str], echoed: list[str], final: bool) -> list[str]:
    """The words that are left once those of the echo are taken out."""
    if words and not final and any(word.startswith(words[-1]) for word in echoed):
        words = words[:-1]  # A partial may stop inside a word.
    steps = SequenceMatcher(None, words, echoed, autojunk=False).get_opcodes()
    return [word for step, at, end, _, _ in steps if step != "equal" for word in words[at:end]]


def _matches(words: list[str], said: list[str], final: bool) -> bool:
    # A partial may stop inside a word, but a lone "no" is not the start of "now".
    ending = " " if final or len(words) == 1 else ""
    if f"{' '.join(said)} ".startswith(" ".join(words) + ending):
        return True
    if not is_phrase(words) or any(word.isdigit() and word not in said for word in words):
        return False
    # One word in five may be misheard, and of only three it must sound much the same.
    blocks = SequenceMatcher(None, words, said, autojunk=False).get_matching_blocks()
    wrong = len(words) - sum(block.size for block in blocks)
    if len(words) > 3:
        return wrong <= max(1, len(words) // 5)
    pairs = zip(words, said, strict=False)
    return wrong == 1 and all(SequenceMatcher(None, *pair).ratio() > 0.6 for pair in pairs)
