"""Scripted bots that hear by loudness and speak in square waves."""

import asyncio
import threading

from orchestrator import Bot, Policy, tool
from orchestrator.runtime.microphone import is_loud
from tests.runtime.harness import Tts
from turn_events import SpeechEnded, SpeechStarted, ToolCall, UserText

STORY = (
    "The harbour opens at 6 and the first ferry leaves soon after. "
    "It calls at three islands before noon, and each has a small market by the pier. "
    "The last boat home sails at sunset."
)
MARKUP = '<img src=x onerror="document.title=1"> & <b>bold</b>'
ANSWERS = {
    "ferry": STORY,
    "markup": MARKUP,
    "天気": "明日の横浜は晴れで、最高気温は18度の見込みです。夕方からは 風が 強く なります。",
}
QUIET_S = 0.2
# In a browser test time is real, and nothing may time out because the machine is busy.
PATIENT = Policy(
    **dict.fromkeys(
        ("chat_ms", "waiting_ms", "stalled_ms", "tts_ms", "tool_ms", "intent_ms"), 600_000
    ),
    speaker_stall_ms=600_000,
)


class Gate(threading.Event):
    """Holds a bot up until the test, which is on another thread, sets it."""

    async def passed(self):
        while not self.is_set():
            await asyncio.sleep(0.02)


class LoudnessAsr:
    """Each loud stretch is the next of `texts`."""

    def __init__(self, *texts):
        self.texts = texts

    async def __call__(self, microphone):
        texts, quiet = iter(self.texts), None
        async for pcm in microphone:
            if is_loud(pcm):
                if quiet is None:
                    yield SpeechStarted()
                quiet = 0
            elif quiet is not None and (quiet := quiet + len(pcm) / 2 / microphone.rate) > QUIET_S:
                quiet = None
                yield SpeechEnded()
                yield UserText(next(texts, ""), end_of_turn=True)


async def answer(request):
    last = request.messages[-1]
    if last.role == "user" and "table" in last.text:
        yield ToolCall(request.id, "book", '{"guests":2,"time":"19:00"}')
    else:
        yield next((text for word, text in ANSWERS.items() if word in last.text), "Right, 7 it is.")


@tool(read_back="A table for {guests} at {time}?")
async def book(guests: int, time: str) -> str:
    """Book a table."""
    return "booked"


def scripted(*heard, **fields):
    fields = {"llm": answer, "tts": Tts(first_ms=10, gap_ms=1), "tools": [book], **fields}
    return Bot(asr=LoudnessAsr(*heard), **fields)


def typist(**fields):
    """It takes typed text only, and answers in text."""
    return Bot(**{"llm": answer, "tools": [book], "policy": PATIENT, **fields})


speaking = scripted("When does the ferry leave?", "Wait, make it later.", policy=PATIENT)
deaf = typist(tts=Tts(first_ms=10, gap_ms=1))
japanese = scripted(language="ja", policy=PATIENT)
