"""What the tests run in a process of its own, since PortAudio finds its devices only once."""

import asyncio
import json
import runpy
import sys
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr

from orchestrator import Bot
from orchestrator.providers import Gemini
from orchestrator.testing import Reply, ScriptedLlm, ScriptedTts, SimulatedGemini, voice
from orchestrator.transports import DeviceSpeaker
from turn_events import UserText

ROOT = Path(__file__).parents[3]
LONG = "Reply 1 goes on for a good many words before it comes to an end, and then for some more."


def speech():
    samples, rate = soundfile.read(ROOT / "tests/fixtures/speech.flac", dtype="int16")
    return soxr.resample(samples, rate, 24_000).tobytes()


async def asr(microphone):
    """Takes any sound for the same words, once it is asked for a final."""
    loud = False
    async for frame in microphone:
        if frame:
            loud |= np.frombuffer(frame, "h").max() > 1000
        elif loud:
            loud = False
            yield UserText("What time do you close?")


async def recorded_voice(text):
    yield speech()


bot = Bot(asr=asr, llm=ScriptedLlm(LONG, "At 2."), tts=ScriptedTts())
lifelike = Bot(asr=asr, llm=ScriptedLlm("This is a recording."), tts=recorded_voice)
typist = Bot(llm=ScriptedLlm("Red \x1b[31m[b]text."))


async def play_and_clear():
    async with DeviceSpeaker("room") as speaker:
        await asyncio.sleep(0.3)
        speaker.play(voice(1, 5000))
        began = time.monotonic()
        await asyncio.sleep(0.5)
        before, elapsed = speaker.position(), time.monotonic() - began
        speaker.clear()
        cleared = speaker.position()
        speaker.play(voice(2, 200))
        await asyncio.sleep(0.6)
        print(json.dumps([elapsed * 1000, before / 48, cleared / 48, speaker.position() / 48]))


async def commentate():
    server = SimulatedGemini([Reply("Goal!", audio_ms=500, first_audio_ms=0)], api_key="key")
    async with server.serve() as Gemini.default_url:
        await runpy.run_path(str(ROOT / "examples/commentator.py"))["main"](Path())


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]]())
