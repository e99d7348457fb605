import asyncio

import numpy as np
import pytest

from orchestrator.providers.segmenter import LevelDetector
from orchestrator.runtime.vad import echo
from orchestrator.runtime.vad.echo_path import EchoPath
from tests.runtime.echoing import Line, Speech, babble
from tests.runtime.echoing import talk as talk_with_any_detector
from tests.runtime.harness import Llm, calling, cascade
from turn_events import Fault, SetAside, SpeechStarted, UserText

HOURS = babble("We are open from noon until ten on every day of the week.", 190)
PARKING = babble("Parking is free behind the building.", 190, seed=1)
CHOICE = babble("Would you like Monday or Friday?", 190, seed=2)
THANKS = babble("Thank you.", 190, seed=3)
CLEAN = Line(None)


def caller(text):
    return babble(text, 120, seed=9)


def talk(*args, vad=LevelDetector, **options):
    return talk_with_any_detector(*args, vad=vad, **options)


def late_asr(seconds, said):
    async def asr(microphone):
        await asyncio.sleep(seconds)
        yield said
        await asyncio.Event().wait()

    return asr


def user_turns(call):
    return [text for role, text in call.said[1:] if role == "user"]


@pytest.mark.parametrize(
    "line",
    [
        Line(-6, 0),
        Line(-6, 700, reverb_s=0.4),
        Line(-12, 300, rate=16_000, late=0.3),
        Line(-12, 450, rate=44_100, reverb_s=0.05),
        Line(-12, 150, noise_db=-45, peak=4000),
        Line(-30, 200),  # Only the ASR hears it.
        Line(-30, 400, noise_db=-50),
    ],
)
async def test_an_echo_neither_pauses_the_bot_nor_is_answered(line):
    call = await talk(line, [[HOURS, THANKS]])
    assert (call.speaker.stops, call.all(SpeechStarted)) == ([], [])
    assert (call.outcomes, user_turns(call)) == (["completed"], [])
    assert any(call.asr.words)
    assert call.microphone.startswith(call.asr.audio)
    assert len(call.asr.audio) > 0.98 * len(call.microphone)


async def test_without_numpy_the_echo_is_taken_for_the_caller(monkeypatch):
    monkeypatch.setattr(echo, "_has_numpy", lambda: False)
    assert (await talk(Line(), [[HOURS]])).outcomes[0] == "interrupted"


@pytest.mark.parametrize("said", ["Stop.", "No, that is not what I asked."])
@pytest.mark.parametrize("line", [Line(-12, 100), Line(-18, 600)])
async def test_a_caller_who_speaks_over_the_echo_stops_the_bot_at_once(line, said):
    call = await talk(line, [[HOURS, PARKING], [THANKS]], caller(said), 2500)
    assert 2500 < call.speaker.stops[0] <= 2640
    assert call.outcomes == ["interrupted", "completed"]
    [turn] = user_turns(call)
    assert said.split()[-1] in turn


async def test_a_caller_whom_the_detector_misses_stops_the_bot_by_their_words():
    deaf = lambda rate: lambda window: False  # noqa: E731
    call = await talk(Line(), [[HOURS, PARKING]], caller("Let me ask something."), 2500, vad=deaf)
    assert call.outcomes[0] == "interrupted"
    assert "ask something." in user_turns(call)[0]


@pytest.mark.parametrize(("said", "reason"), [("Okay.", "backchannel"), ("[cough]", "no_words")])
async def test_a_nod_or_a_cough_over_the_echo_only_pauses_the_bot(said, reason):
    call = await talk(Line(-12, 400), [[HOURS, PARKING]], caller(said), 2000, seconds=14)
    assert (call.outcomes[0], user_turns(call)) == ("completed", [])
    assert reason in call.reasons(SetAside)


@pytest.mark.parametrize("after_ms", [0, 300, 900])
@pytest.mark.parametrize("said", ["Monday?", "Yes."])
async def test_an_answer_is_heard_even_in_the_bots_own_words(said, after_ms):
    at_ms = 400 + len(CHOICE.samples) // 24 + after_ms
    call = await talk(Line(-12, 200), [[CHOICE], [THANKS]], caller(said), at_ms)
    [turn] = user_turns(call)
    assert turn.endswith(said)


@pytest.mark.parametrize("said", ["Monday", "Monday or Friday"])
async def test_an_answer_is_heard_from_an_asr_that_leaves_the_echo_out(said):
    turns, asr = [[HOURS, CHOICE], [THANKS]], late_asr(6.5, UserText(said, audio_ms=500))
    assert user_turns(await talk(Line(), turns, caller(said), 5200, asr=asr)) == [said]


@pytest.mark.parametrize("lag_s", [0.3, 1.1, 1.3, 1.5, 1.8])
@pytest.mark.parametrize("delay_ms", [200, 600])
async def test_an_answer_is_heard_from_a_slow_asr_that_gives_no_times(delay_ms, lag_s):
    answer, at_ms = caller("Friday."), 100 + len(CHOICE.samples) // 24
    asr = late_asr((at_ms + len(answer.samples) / 24) / 1000 + lag_s, UserText("Friday."))
    call = await talk(Line(-12, delay_ms), [[CHOICE], [THANKS]], answer, at_ms, asr=asr)
    assert user_turns(call) == ["Friday."]


async def test_words_that_come_before_any_audio_are_heard():
    asr = late_asr(0.5, UserText("Stop please"))
    bot = cascade(Llm(HOURS.text, "Noted."), asr=asr, vad=LevelDetector)
    async with calling(bot) as call:
        call.cue("Explain")
        await call.at(900)
    assert (call.all(Fault), user_turns(call)) == ([], ["Stop please"])


async def test_a_line_that_begins_to_echo_stops_the_bot_once_at_most():
    call = await talk(Line(from_ms=2500), [[HOURS], [PARKING], [CHOICE]])
    assert len(call.speaker.stops) <= 1
    assert call.outcomes[-1] == "completed"


@pytest.mark.parametrize("at_ms", [1900, 2500, 3100])
async def test_a_clean_line_is_stopped_as_soon_and_is_hardly_looked_at(at_ms, monkeypatch):
    fits, fit = [], EchoPath._fit
    monkeypatch.setattr(EchoPath, "_fit", lambda *args: fits.append(1) or fit(*args))
    call = await talk(CLEAN, [[HOURS, PARKING]], caller("Stop."), at_ms)
    monkeypatch.setattr(echo, "_has_numpy", lambda: False)
    bare = await talk(CLEAN, [[HOURS, PARKING]], caller("Stop."), at_ms)
    assert (call.speaker.stops, call.said) == (bare.speaker.stops, bare.said)
    assert 0 < len(fits) <= 6


async def test_a_caller_at_the_bots_first_words_is_seldom_taken_for_their_echo(monkeypatch):
    async def stops():
        callers = [babble("Stop.", pitch, seed=pitch) for pitch in range(175, 220, 3)]
        calls = [await talk(CLEAN, [[HOURS]], it, 600, seconds=1) for it in callers]
        return np.array([call.speaker.stops[0] for call in calls])

    compared = await stops()
    monkeypatch.setattr(echo, "_has_numpy", lambda: False)
    assert np.count_nonzero(compared - await stops()) <= 1


async def test_a_silent_voice_and_a_silent_line_are_no_echo():
    silence = Speech(HOURS.text, np.zeros(72_000))
    call = await talk(Line(None, noise_db=-200), [[silence]], caller("Stop."), 2000)
    assert user_turns(call) == ["Stop."]
