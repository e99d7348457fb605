"""Words that ask for nothing: a yes, a no, a nod, a thank-you or a goodbye.

A log does not name its language, so the words of every built-in one count.
"""

from functools import cache

from orchestrator.analysis.check.speech import is_masked, words_of
from orchestrator.text.language import BUILT_IN, expand, language_of
from orchestrator.text.script import Phrases

# "Okay, thank you." Masked text up to this length is taken for small talk.
SHORT_CHARS = 16
_LONGEST_CHARS = 200


def is_small_talk(text: str) -> bool:
    if is_masked(text):
        return len(text) <= SHORT_CHARS
    return len(text) <= _LONGEST_CHARS and _phrases().cover(words_of(text))


@cache
def _phrases() -> Phrases:
    templates: list[str] = []
    for language in map(language_of, BUILT_IN):
        words = language.consent
        templates += (*language.backchannels, *language.farewells, *words.polite, *words.fillers)
        templates += (*words.yes, *words.no, *words.approvals, *words.either_way, *words.leads)
    return Phrases(map(words_of, expand(templates)))
