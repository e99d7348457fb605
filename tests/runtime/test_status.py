"""What a display can ask of a session: what goes on, and how much has been heard."""

import asyncio

from orchestrator import Bot
from orchestrator.testing import ScriptedLlm, ScriptedTts, calling
from turn_events import SpeechEnded, SpeechStarted, UserText

REPLY = "Hello 1. We have 1 long menu today."


async def test_the_status_follows_an_exchange():
    async with calling(Bot(llm=ScriptedLlm(REPLY), tts=ScriptedTts())) as call:
        seen = []
        call.subscribe(lambda _: seen.append((call.status().activity, call.status().has_partial)))
        for event in (SpeechStarted(), UserText("The", False), SpeechEnded(), UserText("Menu?")):
            call.append(event)
        await call.idle()
    assert list(dict.fromkeys(seen)) == [
        ("user_speaking", False),
        ("user_speaking", True),
        ("thinking", True),
        ("thinking", False),
        ("speaking", False),
        ("listening", False),
    ]


async def test_playing_is_ahead_of_the_position_in_the_log():
    async with calling(Bot(llm=ScriptedLlm(REPLY), tts=ScriptedTts())) as call:
        turn = call.cue("Greet the caller")
        assert call.playing() is None
        await asyncio.sleep(0.85)
        record, heard = call.playing()
        assert record is turn.record
        assert (heard, record.played_bytes) == ("Hello 1.", 0)
        await call.idle()
        assert call.playing() is None
