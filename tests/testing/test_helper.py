"""The helper that users test their own bots with."""

import asyncio

import pytest

from orchestrator import Bot, ConfigError, testing
from orchestrator.analysis.summary import summarize
from orchestrator.testing import (
    ScriptedLlm,
    ScriptedTts,
    calling,
    cartesia,
    gemini,
    openai,
    openai_realtime,
    rerun,
    virtual,
    voice,
)
from tests.testing import bugs
from turn_events import AudioChunk, TurnComplete, UserText, open_log, open_session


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


def test_all_that_is_exported_is_documented():
    """The API reference is made of these docstrings."""
    assert [name for name in testing.__all__ if not getattr(testing, name).__doc__] == []


@pytest.mark.parametrize(
    ("answers", "heard"), [((), [(99, 600)]), (([50, "Number 7."],), [(7, 600)])]
)
async def test_scripted_services_speak_at_the_bots_rate(answers, heard):
    bot = Bot(llm=ScriptedLlm(*answers), tts=ScriptedTts(sample_rate=16_000), sample_rate=16_000)
    async with calling(bot) as call:
        await call.cue("go").finished()
    assert call.voices == heard


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Bot(llm=ScriptedLlm(), tts=ScriptedTts(), sample_rate=16_000), "speaks at 24000"),
        (lambda: gemini.SimulatedGemini(gemini.Reply()), "a list or a function, not a Reply"),
        (lambda: gemini.Reply(early_ms=-1), "early_ms must not be negative"),
        (lambda: openai_realtime.Reply(speed=0), "speed must be above 0"),
        (lambda: openai.SpeechReply(chunk_ms=0), "chunk_ms must be above 0"),
        (lambda: cartesia.Speech(speed=0), "speed must be above 0"),
    ],
)
def test_a_script_that_cannot_be_played_is_refused_where_it_is_written(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


@virtual
async def test_a_request_is_kept_as_it_was_asked():
    llm = ScriptedLlm("Certainly.")
    async with calling(Bot(llm=llm, tts=ScriptedTts())) as call:
        call.append(UserText("I want a table."))
        await call.at(500)
        call.append(UserText("For four."))
        await call.idle()
    assert llm.asked == [[("user", "I want a table.")], [("user", "I want a table. For four.")]]


@virtual
async def test_a_scripted_call_can_be_recorded_in_a_file(tmp_path):
    bot, path = Bot(llm=ScriptedLlm("Open 2 daily."), tts=ScriptedTts()), tmp_path / "calls.db"
    async with open_log(path) as log, calling(bot, log=log) as call:
        await call.speak("Are you open?", 0, 600)
        await call.idle()
        assert call.outcomes == ["completed"]
    assert [it for block in open_session(path).blocks() for it in block] == call.stored.events
