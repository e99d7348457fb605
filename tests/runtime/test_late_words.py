"""Words and results that come late, are lost, or meet a mute or a deletion."""

import asyncio

from orchestrator import Bot, Policy, tool
from orchestrator.testing.gemini import SimulatedGemini
from orchestrator.testing.voice import voice
from tests.runtime.harness import Llm, Tts, calling, cascade
from turn_events import (
    SpeechEnded,
    SpeechStarted,
    ToolCall,
    UserText,
)


def said_by(role, call):
    return " ".join(message.text for message in call.history if message.role == role).strip()


async def speak(call, until_ms):
    call.append(SpeechStarted())
    await call.at(until_ms)
    call.append(SpeechEnded())


def booking_bot(booked, **policy):
    @tool(read_back="Book it?")
    async def book():
        booked.append(True)

    async def llm(request):
        await asyncio.sleep(0.5)
        yield ToolCall("call-1", "book", "{}") if len(request.messages) == 1 else "Done."

    async def tts(text):
        yield voice(1, 400)

    return Bot(llm=llm, tts=tts, tools=[book], policy=Policy(**policy))


async def test_a_yes_from_before_the_read_back_confirms_nothing():
    booked = []
    async with calling(booking_bot(booked)) as call:
        call.user_said("A table, please")
        await call.at(100)
        await speak(call, until_ms=600)
        await call.at(3200)  # The read-back was heard from 2600 to 3000.
        call.append(UserText("Yes.", end_of_turn=True))
        await call.at(6000)
    assert not booked


async def test_all_that_was_said_before_a_mute_reaches_the_model():
    async def llm(request):
        yield "Fine."

    async with calling(Bot(llm=llm, tts=Tts())) as call:
        await speak(call, until_ms=1000)
        call.mute()
        call.append(UserText("A table"))
        await call.at(1600)
        call.append(UserText("for three", end_of_turn=True))
        await call.at(6000)
    assert "for three" in said_by("user", call)


async def test_speech_that_a_mute_ends_during_an_outage_is_answered():
    server = SimulatedGemini(heard="A table, please")
    async with calling(Bot(realtime=server.provider())) as call:
        server.drop()
        await call.at(50)
        call.hear(voice(1, 500, 16_000))
        call.mute()
        await call.at(10_000)
    assert said_by("user", call) == "A table, please"


async def test_deleting_the_history_forgets_fixed_text_that_was_waiting():
    async def llm(request):
        await asyncio.sleep(1)
        yield "Fine."

    async with calling(Bot(llm=llm)) as call:
        call.cue("Greet them.")
        call.say("Your code is 1234.")
        await call.at(500)
        call.delete_history()
    assert said_by("assistant", call) == ""


async def test_a_correction_that_a_mute_overtakes_stops_the_action():
    booked = []
    async with calling(booking_bot(booked)) as call:
        call.user_said("A table, please")
        await call.at(2000)
        await speak(call, until_ms=2500)
        call.append(UserText("Yes,"))
        await call.at(3100)
        call.mute()
        call.append(UserText("but another table.", end_of_turn=True))
        await call.at(9000)
    assert not booked


async def test_typed_text_keeps_the_words_of_a_lost_final():
    async with calling(cascade(Llm("Fine."))) as call:
        call.append(UserText("A table", final=False))
        call.user_said("Upstairs please")
    assert said_by("user", call) == "A table Upstairs please"


async def test_with_no_detector_a_new_sound_keeps_the_words_of_a_lost_final():
    async with calling(cascade(Llm("Fine."))) as call:
        call.hear(voice(1, 200, 16_000))
        call.append(UserText("A table", final=False))
        await call.at(800)
        call.hear(voice(1, 200, 16_000))
        call.append(UserText("Upstairs please", end_of_turn=True))
    assert said_by("user", call) == "A table Upstairs please"


async def test_a_murmur_over_the_read_back_books_nothing_though_a_click_precedes_its_final():
    booked = []
    async with calling(booking_bot(booked, noise_ms=1)) as call:
        call.user_said("A table, please")
        await call.at(100)
        await speak(call, until_ms=150)
        call.append(UserText(""))
        await call.at(700)  # The read-back is heard from 500 to 900, and this sound is ignored.
        await speak(call, until_ms=800)
        await call.at(1200)
        await speak(call, until_ms=1300)
        call.append(UserText("Okay", end_of_turn=True))
        await call.at(6000)
    assert not booked


async def test_a_late_result_leaves_time_to_answer_a_read_back():
    booked = []

    @tool(read_only=True)
    async def look():
        await asyncio.sleep(1)

    @tool(read_back="Book it?")
    async def book():
        booked.append(True)

    llm = Llm([ToolCall("a", "look", "{}")], [ToolCall("b", "book", "{}")], "It is ready.")
    async with calling(cascade(llm, tools=[look, book])) as call:
        call.user_said("Is it ready?")
        await call.at(500)
        call.user_said("And a table, please")
        await call.speak("Yes.", 3000, 3300)
        await call.at(9000)
    assert booked


async def test_with_no_detector_what_was_said_just_before_a_mute_is_heard():
    async with calling(cascade(Llm("Fine."))) as call:
        call.hear(voice(1, 200, 16_000))
        call.mute()
        await call.at(300)
        call.append(UserText("A table", end_of_turn=True))
    assert said_by("user", call) == "A table"


async def test_a_short_word_answers_a_question_whose_end_had_not_been_written():
    async def llm(request):
        yield "We have a table by the window. Will that"
        await asyncio.sleep(1)
        yield " do?"

    async def tts(text):
        yield voice(1, 1000)

    async with calling(Bot(llm=llm, tts=tts)) as call:
        call.user_said("A table")
        await call.speak("Yeah.", 900, 1300)
        await call.at(2000)
    assert said_by("user", call) == "A table Yeah."


async def test_a_yes_in_a_frame_that_spans_the_end_of_the_read_back_books_nothing():
    booked = []
    async with calling(booking_bot(booked)) as call:
        call.user_said("A table, please")
        await call.at(1000)  # The read-back was heard from 500 to 900.
        call.hear(voice(1, 200, 16_000))
        call.append(UserText("Yes.", end_of_turn=True))
        await call.at(6000)
    assert not booked


async def test_a_yes_waits_for_the_detector_to_report_a_sound_that_has_just_begun():
    booked = []
    async with calling(booking_bot(booked)) as call:
        call.user_said("A table, please")
        await call.speak("Yes.", 1200, 1500)
        await call.at(2350)
        call.hear(voice(1, 20, 16_000))
        await call.speak("No, wait.", 2500, 3000)
        await call.at(6000)
    assert not booked


async def test_speech_that_follows_at_once_keeps_the_words_of_a_lost_final():
    async with calling(cascade(Llm("Fine."))) as call:
        call.append(SpeechStarted())
        call.append(UserText("Parking", final=False, audio_ms=0))
        call.append(SpeechEnded())
        await speak(call, until_ms=1000)
        call.append(UserText("And a table", end_of_turn=True, audio_ms=400))
    assert said_by("user", call) == "Parking And a table"
