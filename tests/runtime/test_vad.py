import asyncio
import random
import sys
from array import array
from pathlib import Path

import pytest
import soundfile
import soxr

from orchestrator import Bot, ConfigError, Policy
from orchestrator.botfile import load_bot
from orchestrator.providers.openai.transcription import OpenAITranscription
from orchestrator.providers.segmenter import LevelDetector
from orchestrator.runtime.vad.voicing import Voicing
from orchestrator.testing.deepgram import SimulatedDeepgram
from orchestrator.testing.openai import SimulatedOpenAI, Transcript
from tests.providers.microphone import RATE, quiet, sound, speak
from tests.runtime.harness import Llm, calling, cascade
from turn_events import (
    Fault,
    Notify,
    SetAside,
    SpeechEnded,
    SpeechStarted,
    ToolCall,
    UserCommitted,
    UserText,
)

LONG = "Reply 1 goes on for a good many words before it comes to an end, and then for some more."
WAIT = {"endpoint_ms": 1000, "speculate": False}
# Piper's LJ Speech voice, from its first sound to its last.
SPEECH = Path(__file__).parents[1] / "fixtures" / "speech.flac"


def speech(rate=RATE):
    return soxr.resample(soundfile.read(SPEECH, dtype="int16")[0], RATE, rate).tobytes()


def times(call, kind):
    return [event.t // 1000 for event in call.all(kind)]


def user_turns(call):
    return [text for role, text in call.said if role == "user"]


def scripted(*steps):
    """An ASR that takes no notice of its microphone. A number is a time to wait until."""

    async def asr(microphone):
        loop = asyncio.get_running_loop()
        began = loop.time()
        for step in steps:
            if isinstance(step, int):
                await asyncio.sleep(began + step / 1000 - loop.time())
            else:
                yield step

    return asr


def bot(asr, *replies, vad=LevelDetector):
    return cascade(Llm(*replies or ["Reply 1."]), asr=asr, vad=vad, policy=WAIT)


class Tape:
    """An ASR that keeps what it is given."""

    def __init__(self):
        self.frames = []

    async def __call__(self, microphone):
        microphone.pipe(self.frames.append)
        await asyncio.Event().wait()
        yield


@pytest.mark.parametrize("rate", [8000, RATE, 44_100])
async def test_by_default_speech_is_reported_at_once_and_the_asr_is_asked_at_its_end(rate):
    await reports_speech_at_once(True, rate)


async def reports_speech_at_once(vad, rate):
    tape, size = Tape(), 2 * rate // 50
    pcm = bytes(2 * rate) + speech(rate) + bytes(2 * rate)
    last_sound = len(pcm) * 500 // rate - 1000
    async with calling(cascade(Llm("Reply 1."), asr=tape, vad=vad, mic_rate=rate)) as call:
        for at in range(0, len(pcm), size):
            await asyncio.sleep(0.02)
            call.hear(pcm[at : at + size])
    [started], [ended] = times(call, SpeechStarted), call.all(SpeechEnded)
    assert 1000 < started <= 1140
    assert ended.t // 1000 - last_sound <= 160
    assert ended.t // 1000 - ended.ago_ms == pytest.approx(last_sound, abs=30)
    assert (b"".join(tape.frames), tape.frames.count(b"")) == (pcm, 1)


async def test_noise_and_tones_are_no_speech():
    draw = random.Random(1).gauss
    noise = array("h", [int(draw(0, 2000)) for _ in range(RATE)]).tobytes()
    async with calling(bot(Tape(), vad=True)) as call:
        await speak(call, noise, quiet(300), sound(1000), quiet(300))
    assert not call.all(SpeechStarted)


async def test_audio_that_comes_all_at_once_is_cut_in_the_same_place():
    asr = SimulatedDeepgram("Move it").provider()
    async with calling(bot(asr, vad=True)) as call:
        call.hear(speech())
        call.hear(quiet(1000))
        await call.at(3000)
    assert (user_turns(call), len(call.all(SpeechStarted))) == (["Move it"], 1)


@pytest.mark.parametrize("vad", [LevelDetector, False])
async def test_there_is_one_wait_counted_from_the_last_sound(vad):
    said = "Dark blue"
    async with SimulatedOpenAI(transcripts=[Transcript(said)]).serve() as url:
        for asr in (SimulatedDeepgram(said).provider(), OpenAITranscription("m", url=url)):
            async with calling(bot(asr, vad=vad)) as call:
                await speak(call, sound(600), quiet(3000))
            async with calling(bot(None, vad=False)) as bare:
                await bare.at(600)
                for event in (SpeechStarted(), SpeechEnded(), UserText(said)):
                    bare.append(event)
                await bare.at(3600)
            assert times(call, UserCommitted) == pytest.approx(times(bare, UserCommitted), abs=25)


async def test_a_sentence_with_dips_is_one_turn():
    asr = SimulatedDeepgram(["Yes", "but not on", "a Monday"]).provider()
    async with calling(bot(asr, LONG, "Reply 2.")) as call:
        call.cue("Explain")
        await speak(call, quiet(1000), *[sound(300), quiet(140)] * 3, quiet(4000))
    assert user_turns(call)[-1] == "Yes but not on a Monday"
    assert (call.outcomes, call.all(Notify)) == (["interrupted", "completed"], [])


@pytest.mark.parametrize(
    ("said", "reason"),
    [(["Yeah", "okay"], "backchannel"), (["goes on for"], "echo")],
)
async def test_a_nod_or_an_echo_only_pauses_the_bot(said, reason):
    async with calling(bot(SimulatedDeepgram(said).provider(), LONG)) as call:
        call.cue("Explain")
        await speak(call, quiet(900), *[sound(400), quiet(100)] * len(said), quiet(9000))
    assert (call.outcomes, call.reasons(SetAside)) == (["completed"], [reason] * len(said))


@pytest.mark.parametrize("answers", [True, False])
async def test_a_final_is_not_waited_for_after_a_sound_with_no_words(answers):
    words = [500, SpeechStarted(), SpeechEnded(400), UserText("Blue", audio_ms=0)]
    asr = scripted(*words, *[1000, UserText("")] * answers)
    async with calling(bot(asr)) as call:
        await speak(call, sound(400), quiet(200), sound(200), quiet(4000))
    assert times(call, UserCommitted)[0] < 800 + Policy().final_wait_ms - 500


async def test_one_final_for_several_stretches_settles_them_all():
    asr = scripted(300, SpeechStarted(), 1500, SpeechEnded(1000), UserText("Blue", audio_ms=0))
    async with calling(bot(asr)) as call:
        await speak(call, sound(400), quiet(200), sound(400), quiet(4000))
    assert times(call, SpeechStarted) == [80, 680]
    assert times(call, UserCommitted)[0] < 1000 + Policy().final_wait_ms - 500


@pytest.mark.parametrize("at_ms", [800, 1100])
async def test_an_empty_answer_for_a_false_start_does_not_free_the_bot(at_ms):
    asr = scripted(at_ms, UserText(""), 1300, UserText("No, stop", audio_ms=700))
    async with calling(bot(asr, LONG, "Reply 2.")) as call:
        call.cue("Explain")
        await speak(call, quiet(400), sound(160), quiet(140), sound(300), quiet(4000))
    assert call.voices[0] == (1, pytest.approx(280, abs=30))
    assert not call.all(Notify)


@pytest.mark.parametrize(("at_ms", "reason"), [(600, "endpoint"), (1000, "end_of_turn")])
async def test_an_asr_ends_the_turn_by_its_own_pause_and_not_by_ours(at_ms, reason):
    async with calling(bot(scripted(at_ms, UserText("Blue", end_of_turn=True)))) as call:
        await speak(call, sound(400), quiet(3000))
    assert call.reasons(UserCommitted) == [reason]


async def test_speech_that_the_detector_misses_is_reported_by_the_asr():
    asr = SimulatedDeepgram("No, stop it").provider()
    async with calling(bot(asr, LONG, "Reply 2.", vad=lambda rate: lambda _: False)) as call:
        call.cue("Explain")
        await speak(call, quiet(1000), sound(800), quiet(4000))
    assert (len(call.all(SpeechStarted)), len(call.all(SpeechEnded))) == (1, 1)
    assert call.outcomes == ["interrupted", "completed"]


async def test_speech_that_fades_below_the_detector_still_interrupts():
    said = UserText("No, that is not what I was asking about", audio_ms=1000)
    asr = scripted(1300, SpeechStarted(), 3400, SpeechEnded(3000), said)
    async with calling(bot(asr, LONG, "Reply 2.")) as call:
        call.cue("Explain")
        await speak(call, quiet(1000), sound(100), quiet(6000))
    assert call.outcomes == ["interrupted", "completed"]


async def hangs():
    await asyncio.Event().wait()


async def fails_later():
    raise OSError("secret")


@pytest.mark.parametrize("after", [0, 5, 25])
@pytest.mark.parametrize("failure", [lambda: 1 / 0, fails_later, hangs])
async def test_a_detector_that_fails_leaves_the_asr_in_charge(failure, after):
    windows = iter(range(10**6))
    server = SimulatedDeepgram(["One two three four", "Again"])
    broken = bot(server.provider(), vad=lambda _: lambda __: next(windows) < after or failure())
    pcm = sound(1200), quiet(6000), sound(400), quiet(4000)
    async with calling(broken) as call:
        await speak(call, *pcm)
    assert user_turns(call) == server.heard
    assert server.mic_bytes == len(b"".join(pcm))
    [fault] = call.all(Fault)
    assert (fault.part, fault.failure, "secret" in fault.detail) == ("vad", None, False)


async def test_an_asr_of_whole_utterances_is_given_no_fragments():
    server = SimulatedOpenAI(transcripts=[Transcript("All of it")])
    async with server.serve() as url, calling(bot(OpenAITranscription("m", url=url))) as call:
        await speak(call, *[sound(400), quiet(300)] * 3, quiet(3000))
    assert (len(server.uploads), user_turns(call)) == (1, ["All of it"])


async def test_a_mute_ends_the_detectors_speech_too():
    server = SimulatedDeepgram(["One two", "Back"])
    async with calling(bot(server.provider())) as call:
        await speak(call, sound(700))
        call.mute()
        await asyncio.sleep(5)
        call.mute(False)
        await speak(call, sound(300), quiet(3000))
    assert (user_turns(call), times(call, SpeechStarted)) == (server.heard, [80, 5780])


def loaded(folder, setting):
    url = 'model = "m"\nurl = "http://a.invalid"'
    tables = "".join(f'[{role}]\nprovider = "openai"\n{url}\n' for role in ("asr", "llm"))
    (path := folder / "bot.toml").write_text(f"{setting}\n{tables}")
    return load_bot(str(path)).voice_detector


def test_the_setting_in_python_and_in_a_file(tmp_path):
    assert (loaded(tmp_path, ""), loaded(tmp_path, "vad = false")) == (Voicing, None)
    for make, cause in [
        (lambda: loaded(tmp_path, "vad = { threshold = 0.7 }"), r"\[vad\] needs `provider`"),
        (lambda: Bot(asr=Tape(), vad="silero"), "vad must be True, False, or"),
        (lambda: Bot(vad=Voicing), "for the bot's `asr`"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            make()


def test_without_numpy_there_is_no_detector(monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy", None)
    assert Bot(asr=Tape()).voice_detector is None


def answering_late(late_s, *finals, timed):
    """An ASR with no partials, which gives its next final so long after it is asked for one."""

    async def asr(microphone):
        loop, left, heard_ms = asyncio.get_running_loop(), list(finals), 0
        began_ms = None
        async for frame in microphone:
            if began_ms is None and any(frame):
                began_ms = heard_ms
            heard_ms += len(frame) * 500 // RATE
            if not frame and left:
                final = UserText(left.pop(0), audio_ms=began_ms if timed else None)
                loop.call_later(late_s, microphone.emit, final)
                began_ms = None
        yield

    return asr


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("late_s", [0.1, 0.6, 0.9, 1.5, 1.8])
async def test_a_slow_asrs_first_final_is_not_taken_for_all_that_was_said(late_s, timed):
    asr = answering_late(late_s, "I want a table.", "For four people.", timed=timed)
    async with calling(cascade(Llm("Reply 1."), asr=asr, vad=LevelDetector)) as call:
        await speak(call, quiet(200) + sound(900) + quiet(500) + sound(900) + quiet(6000))
    assert (len(call.all(UserCommitted)), call.voices) == (1, [(1, 600)])
    assert user_turns(call) == ["I want a table. For four people."]


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("late_s", [0.1, 0.9, 1.5, 1.8, 2.3])
async def test_a_yes_that_was_taken_back_runs_nothing_however_slow_the_asr(late_s, timed):
    booked = []

    async def book():
        booked.append(1)

    asr = answering_late(late_s, "Yes.", "No wait.", timed=timed)
    llm = Llm([ToolCall("1", "book", "{}")], "Reply 2.")
    async with calling(cascade(llm, asr=asr, vad=LevelDetector, tools=[book])) as call:
        call.user_said("Book it")
        await speak(call, quiet(3000) + sound(300) + quiet(500) + sound(600) + quiet(8000))
    assert (booked, user_turns(call)[-1][-8:]) == ([], "No wait.")


async def test_a_last_word_that_outlasts_the_detectors_end_is_not_waited_for_twice():
    asr = scripted(
        *(1300, UserText("No pain in my.", audio_ms=200)),
        *(1600, SpeechStarted(), UserText("chest", final=False, audio_ms=900)),
        *(1800, SpeechEnded(1300), UserText("chest.", audio_ms=900)),
    )
    async with calling(bot(asr)) as call:
        await speak(call, quiet(200) + sound(900) + quiet(4000))
    assert user_turns(call) == ["No pain in my. chest."]
    assert times(call, UserCommitted)[-1] < 2400


async def test_a_detector_that_is_slower_than_the_audio_is_given_up():
    async def slow(window):
        await asyncio.sleep(0.1)
        return False

    server = SimulatedDeepgram(["One two"])
    async with calling(bot(server.provider(), vad=lambda _: slow)) as call:
        await speak(call, quiet(10_000), sound(700), quiet(4000))
    assert (user_turns(call), [it.part for it in call.all(Fault)]) == (["One two"], ["vad"])
