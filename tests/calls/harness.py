"""Runs a call on the virtual clock, and then holds it to what every call must satisfy."""

import asyncio
import re
from contextlib import asynccontextmanager

from orchestrator import Bot, Policy, Session
from orchestrator.analysis.replay import replay
from orchestrator.analysis.summary import summarize
from orchestrator.testing.memory_log import MemoryCall, MemoryLog
from orchestrator.testing.speaker import TapeSpeaker
from orchestrator.testing.voice import voice
from turn_events import SpeechEnded, SpeechStarted, UserText, masked

WORD_MS = 300


class Call:
    def __init__(self, session, speaker, stored):
        self.session, self.speaker, self.stored = session, speaker, stored
        self._began = asyncio.get_running_loop().time()

    def __getattr__(self, name):
        return getattr(self.session, name)

    async def at(self, ms):
        await asyncio.sleep(self._began + ms / 1000 - asyncio.get_running_loop().time())

    async def speak(self, text, start_ms, end_ms):
        await self.at(start_ms)
        self.append(SpeechStarted())
        await self.at(end_ms)
        self.append(SpeechEnded())
        if text:
            self.append(UserText(text, end_of_turn=True))

    @property
    def turns(self):
        return list(summarize(self.stored).turns.values())

    @property
    def outcomes(self):
        return [turn.outcome for turn in self.turns]

    @property
    def voices(self):
        return self.speaker.voices

    @property
    def said(self):
        return [(message.role, message.text) for message in self.history]

    def all(self, kind):
        return [event for event in self.stored.events if isinstance(event, kind)]

    def reasons(self, kind):
        return [decision.reason for decision in self.all(kind)]


@asynccontextmanager
async def calling(bot, speaker=None, log=None, **options):
    speaker, log = speaker or TapeSpeaker(), log or MemoryLog()
    others = asyncio.all_tasks()
    async with Session(bot, speaker=speaker, log=log, **options) as session:
        call = Call(session, speaker, log.calls[session.id])
        yield call
    assert asyncio.all_tasks() <= others
    if call.stored.events:
        assert_sound(call.stored)


def assert_sound(stored):
    assert replay(stored).divergence is None
    hidden = MemoryCall([masked(event) for block in stored.blocks() for event in block])
    assert replay(hidden).divergence is None
    ledger = summarize(stored)
    assert ledger.pending_turns == 0
    for turn in ledger.turns.values():
        assert turn.outcome is not None
        assert turn.received_bytes == turn.played_bytes + turn.dropped_bytes


class Llm:
    """Answers request n with `answers[n - 1]`: text, or a list of text, pauses in ms and errors."""

    def __init__(self, *answers, first_ms=100, stubborn=False):
        self.answers, self.first_ms, self.stubborn = answers, first_ms, stubborn
        self.requests = []

    @property
    def asked(self):
        return [[(m.role, m.text) for m in request.messages] for request in self.requests]

    async def __call__(self, request):
        self.requests.append(request)
        answer = self.answers[min(len(self.requests), len(self.answers)) - 1]
        for piece in [self.first_ms, answer] if isinstance(answer, str) else answer:
            if isinstance(piece, int):
                await pause(piece, self.stubborn)
            elif isinstance(piece, Exception):
                raise piece
            else:
                yield piece(request) if callable(piece) else piece


class Tts:
    """Speaks each word for 300 ms, in the voice of the first number in the chunk (or 99)."""

    def __init__(self, first_ms=100, gap_ms=20, stubborn=False):
        self.first_ms, self.gap_ms, self.stubborn = first_ms, gap_ms, stubborn
        self.texts = []

    async def __call__(self, text):
        self.texts.append(text)
        mark = int((re.findall(r"\d+", text) or [99])[0])
        for index, _ in enumerate(text.split()):
            await pause(self.gap_ms if index else self.first_ms, self.stubborn)
            yield voice(mark, WORD_MS)


async def pause(ms, stubborn):
    loop = asyncio.get_running_loop()
    until = loop.time() + ms / 1000
    while True:
        try:
            return await asyncio.sleep(until - loop.time())
        except asyncio.CancelledError:
            if not stubborn:
                raise


def cascade(llm, tts=None, policy=None, **fields):
    return Bot(llm=llm, tts=tts or Tts(), policy=Policy(**policy or {}), **fields)
