"""The helper that users test their own bots with."""

import asyncio

import pytest

from orchestrator import Bot
from orchestrator.analysis.summary import summarize
from orchestrator.testing.pytest_helper import calling, rerun, virtual
from orchestrator.testing.scripted import ScriptedLlm, ScriptedTts
from orchestrator.testing.voice import voice
from tests.debugging import bugs
from turn_events import AudioChunk, TurnComplete


@pytest.mark.parametrize("hours", [1, 2])
@virtual
async def test_a_virtual_test_takes_fixtures_and_parameters(hours, tmp_path):
    await asyncio.sleep(hours * 3600)
    assert (asyncio.get_running_loop().time(), tmp_path.is_dir()) == (hours * 3600, True)


async def test_leaving_a_call_that_broke_an_invariant_fails_the_test(monkeypatch):
    bugs.leave_the_speaker_playing(monkeypatch)
    with pytest.raises(AssertionError, match="speaker_not_cleared, turn 1"):
        async with calling(Bot(llm=ScriptedLlm("One two three."), tts=ScriptedTts())) as call:
            call.cue("go")
            await call.at(400)
            call.interrupt()


async def test_a_recorded_call_can_be_run_again_under_another_policy():
    async with calling(Bot()) as call:
        call.cue("go")
        call.append(TurnComplete())
        for at in (100, 1600):
            await call.at(at)
            call.append(AudioChunk(4800, 24_000), voice(1, 100))
        await call.idle()
    origins = [
        [turn.origin for turn in summarize(rerun(call.stored, quiet_ms=ms)).turns.values()]
        for ms in (1200, 2000)
    ]
    assert origins == [["cue", "straggler"], ["cue"]]
