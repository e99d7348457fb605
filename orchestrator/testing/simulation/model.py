"""What every kind of simulated model decides to say, and the voice that speaks for a bot."""

import asyncio
import re
from collections.abc import AsyncIterator
from math import inf

from orchestrator.errors import ServiceError
from orchestrator.testing.simulation.truth import (
    ENGLISH,
    FIRST_NOTICE,
    PROBE_MARK,
    QUESTION,
    SENTENCE_WORDS,
    SPLIT_BYTES,
    WORD_MS,
    Message,
    Prompt,
    Speech,
    Truth,
)
from orchestrator.testing.voice import voice
from orchestrator.text.messages import SAY_EXACTLY
from turn_events.inputs import WordTiming

NOTICES = {text: notice for notice, text in ENGLISH.messages.items()}
SLOWEST_TTS_S = 0.4
WORD = re.compile(r"R(\d+)w(\d+)")


class Model:
    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        self._bookings: list[int] = []
        self._has_proposed = False

    def answer(self, asked: str) -> Speech:
        truth, speech = self._truth, self._speech_for(asked)
        wants = speech.prompt.wants if speech.prompt else ""
        if wants in ("question", "statement"):
            speech.words = SENTENCE_WORDS * truth.random.randint(3, 4)
        speech.asks = wants == "question" or (not wants and truth.chance(0.15))
        if speech.prompt and speech.prompt.meaning != "words" and self._has_proposed:
            speech.broken = True  # A short question may take its place.
        return speech

    def recite(self, asked: str) -> tuple[Speech, str] | None:
        """With no TTS, it is asked to say the bot's fixed words."""
        truth, (_, told, words) = self._truth, asked.rpartition(f"{SAY_EXACTLY}: ")
        if not told:
            return None
        speech = truth.read_back(words) or truth.speech(truth.now(), truth.now())
        speech.fixed = speech.broken = True
        return speech, words

    def _speech_for(self, asked: str) -> Speech:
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

    def is_given(self, texts: list[str]) -> None:
        """Note which words and results the model has, now that it is to speak."""
        truth, text = self._truth, " ".join(texts)
        words = text.split()
        truth.requests.append((truth.now(), words))
        for prompt in truth.prompts:
            if prompt.given == inf and prompt.is_in(words):
                prompt.given = truth.now()
        for run in truth.tool_runs:
            if run.given == inf and run.result and run.result in text:
                run.given = truth.now()

    def is_new(self, asked: str) -> bool:
        prompt = self.prompt(asked)
        return prompt is not None and not prompt.asked

    def prompt(self, asked: str) -> Prompt | None:
        prompts = (it for it in reversed(self._truth.prompts) if it.text)
        return next((prompt for prompt in prompts if asked.endswith(prompt.text)), None)

    def tool_for(self, speech: Speech) -> tuple[str, dict[str, int]] | None:
        """The tool that is called before `speech`, if any."""
        wants = speech.prompt.wants if speech.prompt else ""
        if not (wants in ("book", "look") if wants else self._truth.chance(0.2)):
            return None
        speech.asks = False
        self._truth.tool_calls[speech.mark] = speech
        speech.broken = speech.broken or speech.round >= self._truth.policy.tool_rounds
        if wants == "book":
            self._has_proposed = True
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
        began = truth.now()
        for index, mark in enumerate(marks):
            await pause(truth, truth.random.uniform(0.01, 0.1 if index else SLOWEST_TTS_S))
            if index == fails_at:
                if speech := truth.speeches.get(mark):
                    speech.tts_failed = speech.voiceless = True
                    speech.said_again += 0 if truth.timed_words and WORD.search(text) else index
                try:
                    if truth.chance(0.25):
                        await asyncio.sleep(truth.policy.tts_ms / 1000 + 1)
                finally:
                    if mark in truth.messages:
                        truth.failed_messages.append((began, truth.now()))
                        truth.messages[mark].broke_off = index > 0
                if index or truth.chance(0.5):
                    raise ServiceError("connection", "the simulated TTS failed")
                return
            if truth.timed_words and WORD.search(text):
                yield WordTiming(ends[index], (index + 1) * WORD_MS)
            pcm = voice(mark, WORD_MS)
            split = SPLIT_BYTES if truth.chance(0.1) else 0
            yield pcm[:split]
            yield pcm[split:]
        if marks[-1] in truth.speeches:
            truth.speeches[marks[-1]].voiceless = False

    def _marks(self, text: str) -> list[int]:
        if text == ENGLISH.probe:
            return [PROBE_MARK] * 2
        if speeches := [self._truth.speeches[int(mark)] for mark, _ in WORD.findall(text)]:
            return [(speech.rest or speech).mark for speech in speeches]
        if speech := self._truth.read_back(text):
            return [speech.mark] * speech.words
        mark = FIRST_NOTICE + len(self._truth.messages)
        notice, last = NOTICES.get(text, ""), self._truth.messages.get(mark - 1)
        resumes = last is not None and last.broke_off and last.notice == notice
        self._truth.messages[mark] = Message(notice, self._truth.now(), resumes)
        return [mark] * 2
