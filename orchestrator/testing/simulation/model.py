"""What every kind of simulated model decides to say, and the voice that speaks for a bot."""

import asyncio
import re
from collections.abc import AsyncIterator
from math import inf

from orchestrator.errors import ServiceError
from orchestrator.testing.simulation.tools import QUESTION
from orchestrator.testing.simulation.truth import WORD_MS, Prompt, Speech, Truth
from orchestrator.testing.voice import voice

NOTICE = 9000
"""The mark of the bot's fixed messages."""
WORD = re.compile(r"R(\d+)w(\d+)")


class Model:
    def __init__(self, truth: Truth) -> None:
        self._truth = truth

    def answer(self, asked: str) -> Speech:
        truth, now = self._truth, self._truth.now()
        prompt = self._prompt(asked)
        if prompt is None or (prompt.asked and not truth.starts_replies):
            return truth.speech(now, now)
        prompt.asked += 1
        if not prompt.spoken:
            return truth.speech(prompt.start, prompt.start, prompt)
        if truth.starts_replies:
            return truth.speech(prompt.start, inf, prompt)
        return truth.speech(now, now, prompt)

    def has_read(self, prompts: list[str]) -> None:
        """A reply answers all that the conversation holds, such as two utterances in a row."""
        read = set(" ".join(prompts).split())
        for prompt in self._truth.prompts:
            if read.issuperset(prompt.text.split()):
                prompt.needs_answer = False

    def is_new(self, asked: str) -> bool:
        prompt = self._prompt(asked)
        return prompt is not None and not prompt.asked

    def _prompt(self, asked: str) -> Prompt | None:
        prompts = (it for it in reversed(self._truth.prompts) if it.text)
        return next((prompt for prompt in prompts if asked.endswith(prompt.text)), None)

    def tool_for(self, speech: Speech) -> tuple[str, dict[str, int]] | None:
        """The tool that is called before `speech`, which only a request to book makes certain."""
        books = speech.prompt is not None and "Book" in speech.prompt.text
        if not books and not self._truth.chance(0.2):
            return None
        self._truth.tool_calls[speech.mark] = speech
        name = "book" if books else "look" if self._truth.chance(0.9) else "missing"
        return name, {"number": speech.mark}

    def words_after(self, speech: Speech, number: int, result: str) -> str:
        """What is said once a tool has answered: the read-back, if the model is told to give it."""
        question = QUESTION.format(number=number)
        if question not in result:
            return speech.text
        speech.reads_back = number
        return question


async def pause(truth: Truth, seconds: float) -> None:
    """Half of all cancellations are ignored, as by a service that has already sent its output."""
    until = truth.now() + seconds
    try:
        await asyncio.sleep(seconds)
    except asyncio.CancelledError:
        if truth.chance(0.5):
            raise
        await asyncio.sleep(min(0.4, until - truth.now()))


class Voice:
    """A TTS that is sometimes slow, fails, returns nothing, or splits a sample in two."""

    def __init__(self, truth: Truth) -> None:
        self._truth = truth

    async def __call__(self, text: str) -> AsyncIterator[bytes]:
        truth = self._truth
        marks = self._marks(text)
        fails_at = truth.random.randrange(len(marks)) if truth.chance(0.03) else -1
        for index, mark in enumerate(marks):
            await pause(truth, truth.random.uniform(0.01, 0.1 if index else 0.4))
            if index == fails_at:
                for speech in truth.speeches.values():  # The turn's later rounds are lost too.
                    speech.broken = speech.broken or speech.mark >= mark
                if index or truth.chance(0.5):
                    raise ServiceError("connection", "the simulated TTS failed")
                return
            pcm = voice(mark, WORD_MS)
            split = 1001 if truth.chance(0.1) else 0
            yield pcm[:split]
            yield pcm[split:]

    def _marks(self, text: str) -> list[int]:
        if marks := [int(mark) for mark, _ in WORD.findall(text)]:
            return marks
        if asked := re.search(QUESTION.format(number=r"(\d+)"), text):
            now = self._truth.now()
            speech = self._truth.speech(now, now)
            # It may be withdrawn for many reasons, so only its being heard whole is judged.
            speech.reads_back, speech.broken = int(asked[1]), True
            return [speech.mark] * speech.words
        return [NOTICE] * 2
