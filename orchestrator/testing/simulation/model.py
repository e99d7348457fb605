"""What every kind of simulated model decides to say, and the voice that speaks for a bot."""

import asyncio
import re
from collections.abc import AsyncIterator
from math import inf

from orchestrator.errors import ServiceError
from orchestrator.testing.simulation.truth import QUESTION, WORD_MS, Prompt, Speech, Truth
from orchestrator.testing.voice import voice
from turn_events.inputs import WordTiming

NOTICE = 9000
"""The mark of the bot's fixed messages."""
WORD = re.compile(r"R(\d+)w(\d+)")


class Model:
    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        self._bookings: list[int] = []

    def answer(self, asked: str) -> Speech:
        truth, now = self._truth, self._truth.now()
        prompt = self.prompt(asked)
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
                prompt.needs_answer, prompt.read = False, True

    def is_new(self, asked: str) -> bool:
        prompt = self.prompt(asked)
        return prompt is not None and not prompt.asked

    def prompt(self, asked: str) -> Prompt | None:
        prompts = (it for it in reversed(self._truth.prompts) if it.text)
        return next((prompt for prompt in prompts if asked.endswith(prompt.text)), None)

    def tool_for(self, speech: Speech) -> tuple[str, dict[str, int]] | None:
        """The tool that is called before `speech`, which only a request to book makes certain."""
        books = speech.prompt is not None and "Book" in speech.prompt.text
        if not books and not self._truth.chance(0.2):
            return None
        self._truth.tool_calls[speech.mark] = speech
        speech.broken = speech.broken or speech.round >= self._truth.policy.tool_rounds
        if books:
            return "book", {"number": self._table(speech)}
        return "look" if self._truth.chance(0.9) else "missing", {"number": speech.mark}

    def _table(self, speech: Speech) -> int:
        """A model may forget that it has proposed a booking, and propose it once more."""
        if self._bookings and self._truth.chance(0.6):
            return self._bookings.pop()
        self._bookings.append(speech.mark)
        return speech.mark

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
    """A TTS that is sometimes slow, hangs, fails, returns nothing, or splits a sample in two."""

    def __init__(self, truth: Truth) -> None:
        self._truth = truth

    async def __call__(self, text: str) -> AsyncIterator[bytes | WordTiming]:
        truth = self._truth
        marks = self._marks(text)
        fails_at = truth.random.randrange(len(marks)) if truth.chance(0.03) else -1
        ends = [word.end() for word in re.finditer(r"\S+", text)]
        for index, mark in enumerate(marks):
            await pause(truth, truth.random.uniform(0.01, 0.1 if index else 0.4))
            if index == fails_at:
                if mark != NOTICE:
                    truth.speeches[mark].tts_failed = True
                if truth.chance(0.25):
                    await self._hang(holds_speaker=mark == NOTICE and index > 0)
                if index or truth.chance(0.5):
                    raise ServiceError("connection", "the simulated TTS failed")
                return
            if truth.timed_words and WORD.search(text):
                yield WordTiming(ends[index], (index + 1) * WORD_MS)
            pcm = voice(mark, WORD_MS)
            split = 1001 if truth.chance(0.1) else 0
            yield pcm[:split]
            yield pcm[split:]

    async def _hang(self, *, holds_speaker: bool) -> None:
        began = self._truth.now()
        try:
            await asyncio.sleep(self._truth.policy.tts_ms / 1000 + 1)
        finally:
            self._truth.hung_notices += [(began, self._truth.now())] * holds_speaker

    def _marks(self, text: str) -> list[int]:
        if speeches := [self._truth.speeches[int(mark)] for mark, _ in WORD.findall(text)]:
            return [(speech.rest or speech).mark for speech in speeches]
        if speech := self._truth.read_back(text):
            return [speech.mark] * speech.words
        return [NOTICE] * 2
