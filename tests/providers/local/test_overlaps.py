"""Recordings of people who speak over someone, played to a bot with the local speech stack.

`ORCHESTRATOR_OVERLAPS` names a folder with a manifest.jsonl, whose lines have `id`, `audio` (a file
at 16 kHz, with the one who overlaps on channel 0) and `kind` (`interruption` or `backchannel`).
"""

import asyncio
import json
import os
from pathlib import Path

import pytest
import soundfile

from orchestrator import Bot
from orchestrator.providers.local import POLICY
from orchestrator.providers.local.loading import Worker
from tests.providers.microphone import quiet, speak
from tests.runtime.harness import Llm, Tts, calling
from turn_events import UserText

FOLDER = os.environ.get("ORCHESTRATOR_OVERLAPS", "")
CLIPS = Path(FOLDER, "manifest.jsonl").read_text().splitlines() if FOLDER else []
NO_CLIPS = pytest.param(None, marks=pytest.mark.skip(reason="ORCHESTRATOR_OVERLAPS is not set"))
SPEECH = "The museum has many rooms, and each of them shows another century of the past. " * 4
TRANSCRIPTION_S = 0.5
KNOWN_FAILURES = {
    "ami-es2002a-bc-0687": "Whisper takes a faint 'Yep' for 'Deep', and 'I'd say so' is no nod",
}


def case(clip):
    why = KNOWN_FAILURES.get(clip["id"], "")
    known = pytest.mark.xfail(bool(why), reason=why, raises=AssertionError, strict=True)
    return pytest.param(clip, id=clip["id"], marks=known)


async def on_the_virtual_clock(self, job, given):
    await asyncio.sleep(TRANSCRIPTION_S)
    return job(given)


@pytest.mark.full
@pytest.mark.parametrize("clip", [case(json.loads(it)) for it in CLIPS] or [NO_CLIPS])
async def test_an_interruption_stops_the_bot_for_good_and_a_backchannel_does_not(
    clip, whisper, monkeypatch
):
    monkeypatch.setattr(Worker, "run", on_the_virtual_clock)
    samples, _ = soundfile.read(Path(FOLDER, clip["audio"]), dtype="int16", always_2d=True)
    bot = Bot(asr=whisper, llm=Llm(SPEECH, "I see."), tts=Tts(), policy=POLICY)
    async with calling(bot) as call:
        call.cue("Tell me about the museum")
        await speak(call, samples[:, 0].tobytes(), quiet(30_000))
    heard = [(text.text, text.verdict) for text in call.all(UserText)]
    expected = "interrupted" if clip["kind"] == "interruption" else "completed"
    assert call.outcomes[0] == expected, heard
