"""Orderings of speech, transcripts and connections in which a yes must count, or must not."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from orchestrator import Bot
from orchestrator.testing import gemini
from orchestrator.testing.voice import voice
from tests.runtime.harness import Llm, Tts, calling, cascade
from tests.runtime.test_actions import (
    DONE,
    QUESTION,
    Desk,
    book,
    propose,
    realtime,
)
from turn_events import (
    AudioChunk,
    Fault,
    GenerationComplete,
    ReadBack,
    SpeechEnded,
    SpeechStarted,
    TextChunk,
    ToolCall,
    TurnComplete,
    UserText,
)

USE = ("book", {"people": 3})


async def mic(call, *stretches, frame_ms=20):
    """Loud for the first stretch of ms, quiet for the next, and so on."""
    rate = call.bot.input_rate
    for index, ms in enumerate(stretches):
        frame = bytes(rate * frame_ms // 500) if index % 2 else voice(5, frame_ms, rate)
        for _ in range(ms // frame_ms):
            call.hear(frame)
            await asyncio.sleep(frame_ms / 1000)


# A side effect without a whole yes


@pytest.mark.parametrize("pause_ms", [600, 800, 1000])
async def test_gemini_a_correction_that_is_still_being_spoken_holds_the_yes(pause_ms):
    desk = Desk()
    _, bot = realtime("gemini", desk, heard=["Yes.", "But four people, not three."])
    async with calling(bot) as call:
        await propose(call)
        await mic(call, 0, 300, 400, pause_ms, 2000, 1500)
        await call.idle()
    assert desk.booked == []


async def test_gemini_a_drop_in_the_middle_of_the_answer_confirms_nothing():
    desk = Desk()
    server, bot = realtime("gemini", desk)
    async with calling(bot) as call:
        await propose(call)
        await asyncio.sleep(0.3)
        call.append(UserText("Yes,"))  # The first fragment of "Yes, but four people".
        await asyncio.sleep(0.1)
        server.drop()
        await asyncio.sleep(10)
    assert desk.booked == []


async def test_openai_a_correction_whose_transcription_fails_is_not_silence():
    desk = Desk()
    _, bot = realtime("openai", desk, heard=["Yes.", None])
    async with calling(bot) as call:
        await propose(call)
        await mic(call, 0, 300, 400, 700, 2000, 4000)
    assert desk.booked == []


async def test_cascade_a_correction_whose_words_are_late_is_not_silence():
    desk = Desk()
    async with calling(cascade(Llm(book(3), "I see."), tools=desk.tools)) as call:
        await propose(call)
        await call.speak("yes", 2500, 3000)
        await call.speak("", 3300, 5500)
        await call.at(7600)
        call.append(UserText("but make it four people", end_of_turn=True))
        await call.idle()
    assert desk.booked == []


@pytest.mark.parametrize("doubt", ["um, hmm", "あの、えっと"])
async def test_a_hesitation_after_the_yes_is_part_of_the_answer(doubt):
    desk = Desk()
    async with calling(cascade(Llm(book(3), "I see."), tools=desk.tools)) as call:
        await propose(call)
        await call.speak("yes", 2500, 3000)
        await call.speak(doubt, 3200, 4000)
        await call.speak("make it four", 4800, 5500)
        await call.idle()
    assert desk.booked == []


@pytest.mark.parametrize("then", ["the ASR takes it back", "the ASR dies"])
async def test_a_partial_is_not_a_whole_yes(then):
    desk = Desk()
    async with calling(cascade(Llm(book(3), "I see."), tools=desk.tools)) as call:
        await propose(call)
        await call.at(2500)
        call.append(SpeechStarted())
        call.append(UserText("yes please", final=False))
        await call.at(3000)
        if then == "the ASR dies":
            call.append(Fault("asr", "gone"))
            await call.at(6000)  # "... but make it four people"
        call.append(SpeechEnded())
        if then == "the ASR takes it back":
            call.append(UserText("", end_of_turn=True))
        await call.at(15_000)
    assert desk.booked == []


async def test_gemini_a_yes_begun_over_the_read_back_with_a_breath_in_it_runs_nothing():
    desk = Desk()
    first = gemini.Reply(tool=USE, then=lambda _: gemini.Reply("Right.", audio_ms=200))
    server = gemini.SimulatedGemini([first, gemini.Reply(DONE)], heard="Yeah, okay.")
    async with calling(Bot(realtime=server.provider(), tts=Tts(), tools=desk.tools)) as call:
        call.user_said("A table for three")
        while not any(mark == 3 for mark, _ in call.voices):
            await asyncio.sleep(0.01)
        await mic(call, 0, 1100, 400, 480, 300, 1500)  # The read-back lasts 1800 ms.
        await call.idle()
    assert desk.booked == []


# A plain yes that fails


@pytest.mark.parametrize(
    ("answer", "people"), [("Um, yes, three, that's fine.", [3]), ("Um, yes, four.", [])]
)
async def test_a_value_in_a_yes_is_compared_with_the_read_back(answer, people):
    desk = Desk()
    async with calling(cascade(Llm(book(3), "I see."), tools=desk.tools)) as call:
        call.user_said("A table for three")
        await call.speak(answer, 4000, 5500)
        await call.idle()
    assert desk.people == people


async def test_a_backchannel_whose_final_beats_the_detector_does_not_spoil_a_later_yes():
    desk = Desk()
    async with calling(cascade(Llm(book(3), "I see."), tools=desk.tools)) as call:
        call.user_said("A table for three")
        await call.at(600)
        call.append(SpeechStarted())
        await call.at(900)
        call.append(UserText("uh-huh"))
        await call.at(1000)
        call.append(SpeechEnded())
        await call.idle()
        assert call.said[-1] == ("assistant", QUESTION)
        await call.speak("Yes, please.", 4000, 4500)
        await call.idle()
    assert desk.people == [3]


@pytest.mark.parametrize("first", ["transcript", "audio", "tool call"])
async def test_gemini_a_yes_counts_though_its_transcript_trails_the_reply(first):
    def speech(text):
        call.append(TextChunk(text))
        call.append(AudioChunk(48_000, 24_000), voice(1, 1000))
        call.append(GenerationComplete())
        call.append(TurnComplete())

    desk = Desk()
    traits = gemini.SimulatedGemini().provider().traits
    async with calling(Bot(tools=desk.tools, traits=traits)) as call:
        call.cue("A table for three")
        call.append(ToolCall("c1", "book", '{"people":3}'))
        await call.at(400)
        speech(QUESTION)
        await call.idle()
        await mic(call, 0, 300, 400, 500)
        if first == "audio":
            speech("Certainly.")
        elif first == "tool call":
            call.append(ToolCall("c2", "book", '{"people":3}'))
        await asyncio.sleep(0.05)
        call.append(UserText("Yes, please."))
        if first == "transcript":
            call.append(ToolCall("c2", "book", '{"people":3}'))
        await asyncio.sleep(10)
    assert desk.people == [3]


@pytest.mark.parametrize("outage_s", [1, 14])
async def test_openai_a_yes_counts_after_an_outage_that_lost_microphone_frames(outage_s):
    desk = Desk()
    server, bot = realtime("openai", desk)
    connect = bot.realtime.connect

    @asynccontextmanager
    async def slow():
        await asyncio.sleep(outage_s)
        async with connect() as socket:
            yield socket

    async with calling(bot) as call:
        bot.realtime.connect = slow
        server.drop()
        await mic(call, 0, 16_000)
        call.user_said("A table for three")
        while not (call.said[-1][1] == QUESTION and call.pending_turns == 0):
            await mic(call, 0, 100)
        await mic(call, 0, 800, 400, 4000)
    assert desk.people == [3]


async def test_openai_yes_and_thank_you_as_two_segments_is_a_yes():
    desk = Desk()
    _, bot = realtime("openai", desk, heard=["Yes.", "Thank you."])
    async with calling(bot) as call:
        await propose(call)
        await mic(call, 0, 300, 400, 700, 500, 4000)
    assert desk.people == [3]


async def test_gemini_with_a_tts_reads_back_without_a_long_silence():
    nothing = gemini.Reply("", silent=True, first_audio_ms=50)
    server = gemini.SimulatedGemini([gemini.Reply(tool=USE, then=lambda _: nothing)])
    async with calling(Bot(realtime=server.provider(), tts=Tts(), tools=Desk().tools)) as call:
        await propose(call)
    assert call.turns[-1].timings.first_played - call.all(ReadBack)[0].t < 2_500_000
