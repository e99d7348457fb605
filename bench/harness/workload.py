"""What the user says and when, and what the scripted LLM and TTS answer."""

import asyncio
import random
import re
from collections.abc import AsyncIterator, Iterator
from typing import Literal, NamedTuple

MIC_RATE = 16_000
MIC_FRAME_S = 0.02
MIC_FRAME = bytes(640)
VOICE_RATE = 24_000
CHUNK_SAMPLES = 960
CHUNKS_PER_WORD = 3.2
SENTENCES = 4
REPLY_CHUNKS = 128
CYCLE_S = 8
PARTIAL = "Where is"


class Act(NamedTuple):
    """Something that the user does in turn number `turn`, `at` seconds into the run."""

    at: float
    kind: Literal["start", "barge", "partial", "final"]
    turn: int


class Workload(NamedTuple):
    """`scripts` has one list of acts for each call."""

    scripts: list[list[Act]]
    warm_up_s: float
    measured_s: float
    token_gap_s: float
    chunk_gap_s: float
    warm_up_turns: int = 0

    async def llm(self, asked: str) -> AsyncIterator[str]:
        words = f"Answer {_turn_in(asked)} is that your order will arrive on Tuesday.".split()
        for number, word in enumerate(words * SENTENCES):
            yield f" {word}" if number else word
            await asyncio.sleep(self.token_gap_s)

    async def tts(self, text: str) -> AsyncIterator[bytes]:
        """Every sample holds the turn's number, which tells the speaker whose frame it has."""
        chunk = _turn_in(text).to_bytes(2, "little") * CHUNK_SAMPLES
        for _ in range(round(len(text.split()) * CHUNKS_PER_WORD)):
            yield chunk
            await asyncio.sleep(self.chunk_gap_s)


def question(turn: int) -> str:
    return f"Where is my order number {turn} please"


def load(calls: int, seconds: float) -> Workload:
    """Many calls, each with a turn every 8 s. The user barges in on every third reply."""
    warm_up_s = CYCLE_S + 1
    turns = int((warm_up_s + seconds) / CYCLE_S) + 2
    scripts = [list(_conversation(call, calls, turns)) for call in range(calls)]
    return Workload(scripts, warm_up_s, seconds, token_gap_s=0.025, chunk_gap_s=0.01)


def latency(barges: int) -> Workload:
    """One call whose services answer at once. The user barges in on every reply but the last."""
    jitter = _jitter(0)
    script = [Act(0.1, "start", 1), Act(0.3, "final", 1)]
    for turn in range(2, barges + 2):
        barge_at = script[-1].at + 0.11 + next(jitter)
        script += Act(barge_at, "barge", turn), Act(barge_at + 0.04, "final", turn)
    return Workload([script], 0, script[-1].at + 0.3, token_gap_s=0, chunk_gap_s=0, warm_up_turns=5)


def _conversation(call: int, calls: int, turns: int) -> Iterator[Act]:
    jitter = _jitter(call)
    begins = CYCLE_S * call / calls
    yield Act(begins, "start", 1)
    for turn in range(1, turns + 1):
        asked = begins + 0.5 + CYCLE_S * (turn - 1)
        yield Act(asked, "final", turn)
        if (turn + call) % 3:
            yield Act(asked + CYCLE_S - 1, "start", turn + 1)
        else:
            yield Act(asked + 0.78 + next(jitter), "barge", turn + 1)
            yield from (Act(asked + later, "partial", turn + 1) for later in range(2, CYCLE_S))


def _jitter(call: int) -> Iterator[float]:
    draw = random.Random(1000 + call).random
    while True:
        yield draw() * 0.04


def _turn_in(text: str) -> int:
    numbers = re.findall(r"\d+", text)
    return int(numbers[-1]) if numbers else 0
