"""An LLM and a TTS that follow a script, for a cascade on the virtual clock."""

import re
from collections.abc import AsyncIterator, Callable, Sequence
from copy import copy
from dataclasses import dataclass, field

import anyio
from msgspec.structs import replace

from orchestrator.runtime.ports import LlmOutput, Request
from orchestrator.testing.script import Script
from orchestrator.testing.voice import RATE, voice

WORD_MS = 300
UNMARKED = 99

Piece = LlmOutput | int | Exception | Callable[[Request], LlmOutput]


class ScriptedLlm:
    """An LLM that gives its answers in order, and then repeats the last.

    An answer is text, which comes after `first_ms`. Or it is a list of text, `ToolCall`s, pauses in
    whole milliseconds, errors to raise, and functions of the request. With `stubborn=True` it
    ignores its cancellation, as a faulty service would.
    """

    acts_alone = False

    def __init__(
        self, *answers: str | Sequence[Piece], first_ms: int = 100, stubborn: bool = False
    ) -> None:
        self.first_ms, self.stubborn = first_ms, stubborn
        self._script = Script[Request, str | Sequence[Piece]](answers, "Hello there.")
        self.requests: list[Request] = []
        """Each request, as it was when it was sent."""

    @property
    def asked(self) -> list[list[tuple[str, str]]]:
        """The history in each request, as (role, text)."""
        return [[(it.role, it.text) for it in request.messages] for request in self.requests]

    async def __call__(self, request: Request) -> AsyncIterator[LlmOutput]:
        # The history's last message grows in place if the user goes on.
        request = replace(request, messages=list(map(copy, request.messages)))
        self.requests.append(request)
        answer = self._script.entry(len(self.requests), request)
        pieces: Sequence[Piece] = [self.first_ms, answer] if isinstance(answer, str) else answer
        for piece in pieces:
            if isinstance(piece, int):
                await pause(piece, self.stubborn)
            elif isinstance(piece, Exception):
                raise piece
            else:
                yield piece(request) if callable(piece) else piece


@dataclass(eq=False)
class ScriptedTts:
    """A TTS that takes 300 ms over each word, as parted by spaces.

    Its audio is a marked `voice`. The mark is the first number in the chunk of text, or else 99.
    """

    first_ms: int = 100
    """How long a chunk's first word takes to come."""
    gap_ms: int = 20
    """How long each later word takes to come."""
    stubborn: bool = False
    """Whether it ignores its cancellation, as a faulty service would."""
    sample_rate: int = RATE
    """It must be the bot's."""
    texts: list[str] = field(default_factory=list)
    """Each chunk that it was asked to speak, whether or not that was heard."""

    async def __call__(self, text: str) -> AsyncIterator[bytes]:
        self.texts.append(text)
        number = re.search(r"\d{1,4}", text)
        for index, _ in enumerate(text.split()):
            await pause(self.gap_ms if index else self.first_ms, self.stubborn)
            yield voice(int(number[0]) if number else UNMARKED, WORD_MS, self.sample_rate)


async def pause(ms: float, stubborn: bool) -> None:
    """A `stubborn` one ignores both anyio's cancellation and the native kind."""
    until = anyio.current_time() + ms / 1000
    while True:
        try:
            with anyio.CancelScope(shield=stubborn):
                return await anyio.sleep_until(until)
        except anyio.get_cancelled_exc_class():
            if not stubborn:
                raise
