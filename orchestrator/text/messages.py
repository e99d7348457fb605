"""What a model is told to say or do. What the bot itself says is in each language's file."""

from collections.abc import Callable
from typing import TypeVar

from orchestrator.text.language import Language, language_of

T = TypeVar("T")


class ByCode(dict[str, T]):
    """One part of each built-in language, read when it is asked for."""

    def __init__(self, part: Callable[[Language], T]) -> None:
        self._part = part

    def __missing__(self, code: str) -> T:
        return self._part(language_of(code))


MESSAGES = ByCode(lambda language: language.messages)

SAY_EXACTLY = "Say exactly this and nothing after it, then wait for the user's answer"
"""How a model that speaks is asked for fixed words, when there is no TTS."""

GO_ON = "[Your reply was cut off there. Go on from that point, and repeat nothing.]"
ANSWER_NOW = "[Your last reply had no sound, and the user is waiting. Answer them now.]"
"""What a model is told when it is asked again."""
WITHDRAWN = "[The scene changed before that was answered. Do not answer it now.]"
