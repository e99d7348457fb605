import json
import sys
from collections import Counter
from math import inf
from statistics import quantiles
from types import SimpleNamespace

import anyio
import numpy as np
import pytest
import soxr

from bench.phone import callers
from bench.phone.asr import Stream
from bench.phone.bots.__main__ import stay_on_loopback
from bench.phone.callers import Caller, Turn
from bench.phone.line import ANSWER_MARK, EARLY_MARK, Said, Script, Sound, TimedSpeaker, judge
from bench.phone.outcome import Heard, Outcome
from bench.phone.replies import ANSWER, EARLY, reply
from bench.phone.run import run
from bench.phone.voices import AUDIBLE, PER_MS, RATE, Clip, Word, synthesize, utter
from bench.sections import phone
from orchestrator.testing.voice import voice
from turn_events import list_sessions

TURN = Turn("pausing", "Since when?", "Since, um, last week.", {2: 600})


def clip(words, seed=0):
    """Each word is 200 ms of noise, after 300 ms of silence."""
    sound = np.random.default_rng(seed).normal(0, 3000, (words, 500 * PER_MS))
    sound = np.apply_along_axis(np.convolve, 1, sound, np.hanning(7), "same")
    sound[:, : 300 * PER_MS] = 0
    return Clip(sound.astype(np.int16).tobytes(), [500 * (n + 1) for n in range(words)])


def line(turn=TURN, seed=0):
    """A line on which `turn` began at 1 s."""
    script = Script(Caller("", seed, [turn]), [clip(len(turn.text.split()), seed)])
    [(speech, words)] = script.utterances
    sound = script.noise[: 5 * RATE].copy()
    sound[RATE : RATE + len(speech)] += speech
    words = [Word(it.text, it.start + RATE, it.end + RATE) for it in words]
    following = Turn("pausing", "and where?", "Here.")
    said = [Said(turn, words, following)]
    pcm = sound.astype(np.int16)
    return SimpleNamespace(sound=pcm, sent=bytearray(), words=words, said=said, recognized=set())


def transcribe(lines, *, rate=RATE, skip=(), finalize_at=None, **query):
    """The ASR's results with words for the first line, as (ms on the line, final, text)."""
    stream = Stream(lines, {"sample_rate": str(rate), **query})
    forwarded, results = soxr.resample(lines[0].sound, RATE, rate), []
    for ms in range(0, 5000, 20):
        for it in lines:
            it.sent += it.sound[ms * PER_MS : (ms + 20) * PER_MS].tobytes()
        frame = forwarded[ms * rate // 1000 : (ms + 20) * rate // 1000].tobytes()
        answers = [] if ms in skip else list(stream.hear(frame))
        for answer in answers + ([stream.finalize()] if ms + 20 == finalize_at else []):
            if text := answer["channel"]["alternatives"][0]["transcript"]:
                results.append((ms + 20, answer["is_final"], text))
    return results


@pytest.fixture
def dialogue(tmp_path):
    said = []
    for n in range(60):
        question = "Your date of birth?" if n % 5 == 0 else "Right. And then?"
        answer = f"Well, it was day {n}. I stayed at home." if n % 2 else f"It was on day {n}."
        said += [[0, 0, "doctor", question], [0, 0, "patient", answer]]
    (tmp_path / "consultations.jsonl").write_text(json.dumps({"utterances": said}))
    read_back = {"read_back": "At six?", "answer": "No, make it half past.", "label": "correction"}
    (tmp_path / "read-backs.jsonl").write_text(json.dumps(read_back))
    return tmp_path


def test_pauses_have_the_stated_lengths_and_fall_in_every_kind_of_place(dialogue):
    cast = callers.pausing_callers(dialogue, phone.PAUSING * 3, 6)
    assert cast == callers.pausing_callers(dialogue, phone.PAUSING * 3, 6)
    turns = [turn for caller in cast for turn in caller.turns]
    lengths = [ms for turn in turns for ms in turn.pauses.values()]
    assert quantiles(lengths) == pytest.approx([300, 500, 800], rel=0.05)
    assert sum(ms > 1400 for ms in lengths) / len(lengths) == pytest.approx(0.1, abs=0.02)
    before = [turn.text.split()[at - 1][-1] for turn in turns for at in turn.pauses]
    marks = Counter("word" if it.isalnum() else it for it in before)
    assert min(marks["word"], marks[","], marks["."]) >= 10


def test_fluent_callers_say_one_sentence_at_a_time(dialogue):
    turns = [turn for caller in callers.fluent_callers(dialogue, 4, 2) for turn in caller.turns]
    assert Counter(it.kind for it in turns) == {"finished": 16, "barge_in": 8, "slow_barge_in": 8}
    assert not any(it.pauses or ". " in it.text for it in turns)


def test_the_only_long_silence_is_the_pause_that_was_drawn():
    sound, words = utter(clip(4), TURN)
    gaps = np.diff(np.flatnonzero(np.abs(sound) >= AUDIBLE)) / PER_MS
    assert gaps[gaps > 50] == pytest.approx([100, 600, 100], abs=3)
    assert (words[0].start, words[-1].end) == (0, len(sound))


@pytest.mark.full
def test_a_real_voice_is_cut_between_its_words():
    turn = Turn("pausing", "", "It began in the morning, on the 14th.", {5: 900})
    sound, words = utter(anyio.run(synthesize, callers.VOICES[0], turn.text), turn)
    assert words[5].start - words[4].end == 900 * PER_MS
    assert all(np.abs(sound[it.start : it.end]).max() > 1000 for it in words)
    assert words[4].end - words[4].start > 2 * (words[3].end - words[3].start)


@pytest.mark.parametrize("rate", [8000, 16_000])
def test_the_asr_finds_its_call_and_ends_at_the_silence_asked_for(rate):
    lines = [line(), line(Turn("pausing", "", "Another call."), seed=1)]
    results = transcribe(lines, rate=rate, skip=range(100), endpointing="300")
    assert results == [(1800, True, "Since."), (2900, True, "last week.")]


def test_the_asr_gives_no_word_before_its_sound_and_fillers_only_if_asked():
    query = {"endpointing": "700", "interim_results": "true", "filler_words": "true"}
    results = transcribe([line()], **query)
    assert results[:2] == [(1300, False, "Since"), (1600, False, "Since, um")]
    assert results[-1] == (3300, True, "Since, um, last week.")


def test_finalize_leaves_a_word_that_is_still_being_said():
    results = transcribe([line()], finalize_at=2500, endpointing="700")
    assert results == [(2500, True, "Since, last."), (3300, True, "week.")]


def test_a_word_that_the_bot_did_not_send_is_not_given():
    results = transcribe([caller := line()], skip=range(1000, 1200), endpointing="700")
    assert 0 not in caller.recognized
    assert "Since" not in results[-1][2]
    assert results[-1][2].endswith("week.")


def test_a_word_that_is_sent_again_on_a_new_connection_counts_once():
    caller = line()
    for _ in range(2):
        caller.sent.clear()
        assert transcribe([caller], endpointing="700")[-1][2] == "Since, last week."
    assert caller.recognized == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("text", "asked", "seconds", "whole"),
    [
        (TURN.text, ["Since.", "last week."], 3, True),
        (TURN.text, ["Since, um, last."], 3, False),
        (TURN.text, ["Since last week."], 2, False),
        ("Since Monday, yeah.", ["Since Monday."], 2, True),
        ("Since Monday, no.", ["Since Monday."], 3, False),
    ],
)
async def test_only_a_whole_turn_gets_an_answer(text, asked, seconds, whole):
    caller = line(Turn("pausing", "", text, TURN.pauses))
    caller.position = seconds * RATE
    request = {"messages": [{"role": "user", "content": it} for it in asked]}
    assert reply([caller], request).text == (f"{ANSWER} And where?" if whole else EARLY)
    assert (caller.said[0].answered_at < inf) == whole


async def test_sounds_are_timed_as_played_and_cut_by_a_clear():
    speaker, began = TimedSpeaker(), anyio.current_time()
    speaker.play(bytes(200 * PER_MS) + voice(EARLY_MARK, 200, RATE))
    speaker.play(voice(ANSWER_MARK, 500, RATE))
    speaker.play(voice(EARLY_MARK, 500, RATE))
    await anyio.sleep(0.5)
    speaker.clear()
    heard = [(round(it.start - began, 3), round(it.end - began, 3)) for it in speaker.sounds]
    assert heard == [(0.1, 0.3), (0.3, 0.5)]
    assert [it.answer for it in speaker.sounds] == [False, True]


def test_a_reply_over_the_words_after_a_pause_counts_and_is_no_answer():
    words = [Word("a", start * RATE // 2, (start + 1) * RATE // 2) for start in (0, 3, 5)]
    said = Said(Turn("pausing", "", "a a a", {1: 1000, 2: 500}), words, None, answered_at=13.5)
    old, early, resumed = Sound(9, 10.25, True), Sound(12.6, 12.8, False), Sound(13.1, 15, True)
    heard = judge(said, 10, [old, early, resumed, Sound(15, 16, False)], [5, 10.25])
    assert heard == Heard("pausing", None, [False, True], cut_in=True, clear=250)
    assert judge(said, 10, [Sound(14, 15, True)], [13.5]) == Heard("pausing", 1000, [False] * 2)


@pytest.mark.full
def test_a_call_over_sockets_is_timed_at_the_callers_end(tmp_path):
    def script(seed, *turns):
        return Script(Caller("", seed, list(turns)), [clip(4, seed)] * len(turns))

    plain = Turn("finished", "", "I want a table.")
    barge = Turn("barge_in", "At six?", "Make it seven instead.")
    # Noise is no speech to a neural detector, so this bot goes by the ASR alone.
    bot = "from examples import phone; phone.bot = replace(phone.bot, vad=False)"
    start = (
        f"from dataclasses import replace; {bot}; from bench.phone.bots.ours import main; main()"
    )
    command = [sys.executable, "-c", start]
    scripts = [script(1, plain, barge)]
    outcome = anyio.run(run, script(0, plain), scripts, 1, str(tmp_path), command)
    first, second = outcome.turns
    assert min(first.wait, second.wait) > 640
    assert (first.cut_in, second.cut_in, outcome.words_lost) == (False, True, 0)
    assert second.clear > 300
    assert len(list_sessions(tmp_path / "calls.db")) == 2


def test_a_bot_is_set_beside_the_timer_that_talks_over_as_many():
    def outcome(wait, talked_over):
        pauses = [n < talked_over for n in range(10)]
        return Outcome([Heard(kind, wait, pauses) for kind in phone.PAUSING], 0, 0, 0, 0)

    timers = [outcome(800, 5), outcome(1400, 3), outcome(2000, 1)]
    outcomes = {"ours": outcome(900, 2), "pipecat": outcome(None, 6)}
    rows = phone.pause_rows(outcomes | dict(zip(phone.TIMERS, timers, strict=True)))
    figures = {row.title: (row.values["ours"], row.values["pipecat"]) for row in rows}
    assert figures["Mean wait of a timer that talks over as many, ms"] == (1700, None)
    assert figures["Wait mean, ms"] == (900, 8000)


def test_a_bot_is_kept_on_loopback():
    stay_on_loopback("socket.connect", (None, ("127.0.0.1", 80)))
    with pytest.raises(OSError, match="refuses"):
        stay_on_loopback("socket.getaddrinfo", ("service.invalid", 443))
