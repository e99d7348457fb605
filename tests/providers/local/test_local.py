import asyncio
import random
import threading
from array import array
from contextlib import aclosing

import pytest

from orchestrator import ConfigError, ServiceError, Session
from orchestrator.providers import Piper, Whisper
from orchestrator.providers.local import MODEL_ENV, URL_ENV, default_bot, named_llm
from orchestrator.providers.local.alignment import word_timings
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.testing.openai import ChatReply, SimulatedOpenAI
from tests.providers.microphone import RATE, frames, quiet, speak
from tests.runtime.harness import assert_sound, calling, cascade
from turn_events import SpeechEnded, SpeechStarted, UserText, WordTiming

PATIENCE_S = 240
QUESTION = "Please tell me about the weather in the morning."


def timed(text, spoken, sounds=None):
    """Letters stand for phonemes, each 10 ms long."""
    ends = range(10, 10 * len(spoken) + 1, 10)
    timings = word_timings(text, lambda word: (sounds or {}).get(word, word), spoken, ends)
    return [(text[: timing.chars], timing.ms) for timing in timings]


def test_words_are_timed_though_the_voice_joins_and_splits_them():
    assert timed("in the $42 bin.", "^inthe forty two bin.$", {"$42": "forty two"}) == [
        ("in", 30),
        ("in the", 60),
        ("in the $42", 160),
        ("in the $42 bin.", 200),
    ]


@pytest.mark.parametrize(("text", "spoken"), [("あしたは", "あしたは"), ("one two", "xyz zyo")])
def test_what_cannot_be_aligned_is_left_to_be_estimated(text, spoken):
    assert timed(text, spoken) == []


@pytest.mark.parametrize("make", [Whisper, Piper, default_bot])
def test_the_missing_extra_is_named(make, monkeypatch):
    monkeypatch.setattr("orchestrator.runtime.extras.find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=r'pip install ".\[local\]"'):
        make()


async def test_with_no_llm_the_bot_says_so_once_and_tells_where_it_was_stopped(monkeypatch):
    monkeypatch.delenv(URL_ENV, raising=False)
    async with calling(cascade(named_llm())) as call:
        call.user_said("Hello")
        await call.at(2600)
        call.user_said("Wait!")
        await call.idle()
    assert [text for role, text in call.said if role == "assistant"] == [
        "I heard: Hello. No language model is",
        "You stopped me after: No language model is. I heard: Wait!",
    ]


async def test_the_llm_is_the_server_that_the_environment_names(monkeypatch):
    server = SimulatedOpenAI([ChatReply("Hi.")])
    async with server.serve() as url:
        monkeypatch.setenv(URL_ENV, url)
        monkeypatch.setenv(MODEL_ENV, "small")
        async with Session(cascade(named_llm())) as call:
            turn = await call.cue("Greet").finished()
    assert (turn.heard_text, server.chats[0].body["model"]) == ("Hi.", "small")
    monkeypatch.setenv(URL_ENV, "llm.invalid")
    with pytest.raises(ConfigError, match=URL_ENV):
        named_llm()


# With real models. Threads do not follow the virtual clock, so these run on the real one.


def run(work):
    return asyncio.run(asyncio.wait_for(work, PATIENCE_S))


class Recording:
    def __init__(self, pcm, rate=RATE):
        self.pcm, self.rate = pcm, rate

    async def __aiter__(self):
        for frame in (*frames(self.pcm), b""):
            yield frame


async def first_utterance(asr, microphone):
    async with aclosing(asr(microphone)) as heard:
        return [await anext(heard) for _ in range(3)]


async def pieces_of(tts, text):
    return [piece async for piece in tts(text)]


def shared_words(one, other):
    return len({*one.lower().split()} & {*other.lower().split()})


@pytest.mark.full
@pytest.mark.parametrize("rate", [8000, RATE, 48_000])
def test_speech_after_loud_noise_is_found_and_transcribed(rate, whisper, user_voice):
    import numpy as np
    import soxr

    draw = random.Random(1).gauss
    noise = array("h", [int(draw(0, 1500)) for _ in range(2 * RATE)]).tobytes()
    speech = user_voice(QUESTION)
    pcm = soxr.resample(np.frombuffer(noise + quiet(1000) + speech, np.int16), RATE, rate).tobytes()
    started, ended, text = run(first_utterance(whisper, Recording(pcm, rate)))
    assert (type(started), type(ended), type(text)) == (SpeechStarted, SpeechEnded, UserText)
    assert 2900 <= text.audio_ms < ended.audio_ms <= 3000 + len(speech) // 32
    assert shared_words(text.text, QUESTION) >= 3


@pytest.mark.full
def test_piper_times_its_words(piper):
    text = "It costs $42.50 in the shop. Try [[ this ]] one."
    *timings, pcm = run(pieces_of(piper, text))
    ends = {text[: timing.chars].split()[-1]: timing.ms for timing in timings}
    assert list(ends.values()) == sorted(ends.values())
    assert ends["costs"] + 500 < ends["$42.50"] < ends["shop."] < ends["one."] <= len(pcm) // 48
    assert run(pieces_of(piper, "...")) == [bytes(4800)]
    with pytest.raises(ServiceError, match="at most 1000 characters"):
        run(pieces_of(piper, "word " * 201))


@pytest.mark.full
def test_a_bad_model_is_refused_in_one_line(tmp_path):
    (tmp_path / "voice.onnx").write_text("no model")
    (broken := tmp_path / "broken").mkdir()
    (broken / "model.bin").write_text("no model")
    for make, cause in [
        (lambda: Whisper(str(tmp_path)), "holds neither model.bin nor model.safetensors"),
        (lambda: Whisper(str(broken)), "cannot be loaded as a Whisper model"),
        (lambda: Whisper("enormous"), "enormous is not on this disk"),
        (lambda: Whisper(language="English"), "has no language 'English'"),
        (lambda: Piper("anyone"), "neither an .onnx file nor a voice's name"),
        (lambda: Piper(str(tmp_path / "voice.onnx")), "cannot be loaded as a Piper voice"),
    ]:
        with pytest.raises(ConfigError, match=cause) as raised:
            make()
        assert "\n" not in str(raised.value)


@pytest.mark.full
def test_the_default_bot_answers_speech_with_no_model_on_the_loop(user_voice, monkeypatch):
    monkeypatch.delenv(URL_ENV, raising=False)
    bot, log, speech, threads = default_bot(), MemoryLog(), user_voice(QUESTION), {}
    note_threads(monkeypatch, threads)

    async def call():
        async with Session(bot, log=log) as session:
            timings = session.events(WordTiming)
            await speak(session, quiet(300), speech, quiet(1000))
            await anext(timings)
            while session.pending_turns:
                await speak(session, quiet(200))
        return session

    session = run(call())
    assert_sound(log.calls[session.id])
    said = " ".join(message.text for message in session.history if message.role == "user")
    assert shared_words(said, QUESTION) >= 3
    assert len(threads) == 2
    assert threading.current_thread() not in set().union(*threads.values())


@pytest.mark.full
def test_whisper_takes_a_bots_language_unless_it_has_its_own():
    with pytest.raises(ConfigError, match="has no language 'tlh'"):
        Whisper().in_language("tlh")
    Whisper(language="en").in_language("tlh")


def note_threads(monkeypatch, threads):
    from orchestrator.providers.local import piper_model, whisper_model

    for model, method in (
        (whisper_model.Transcriber, "__call__"),
        (piper_model.Synthesizer, "__call__"),
    ):
        work = getattr(model, method)

        def noting(self, *given, model=model, work=work, **more):
            threads.setdefault(model, set()).add(threading.current_thread())
            return work(self, *given, **more)

        monkeypatch.setattr(model, method, noting)
