"""Word timings from a voice that times only its phonemes."""

import re
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

from turn_events.inputs import WordTiming

MIN_MATCHED = 0.7


def word_timings(
    text: str,
    pronounce: Callable[[str], Sequence[str]],
    spoken: Sequence[str],
    ends_ms: Sequence[int],
) -> list[WordTiming]:
    """When each word of `text` ends, given each phoneme that was `spoken` and when that ended.

    Counting the gaps would not do: a price becomes several words, and "in the" becomes one. So
    each word is pronounced alone, and matched against the whole. Text that has no spaces, or
    matches badly, gets no timings, which leaves the session to estimate.
    """
    words = list(re.finditer(r"\S+", text))
    if len(words) < 2:
        return []
    alone = [
        (phoneme, word.end())
        for word in words
        for phoneme in pronounce(word[0])
        if phoneme[0].isalpha()
    ]
    matcher = SequenceMatcher(None, [phoneme for phoneme, _ in alone], spoken, autojunk=False)
    matches = matcher.get_matching_blocks()
    if sum(match.size for match in matches) < MIN_MATCHED * len(alone):
        return []
    word_ends = {
        alone[match.a + step][1]: ends_ms[match.b + step]
        for match in matches
        for step in range(match.size)
    }
    return [WordTiming(chars, ms) for chars, ms in word_ends.items()]
