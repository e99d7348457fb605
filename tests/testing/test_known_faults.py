"""Faults that simulated calls meet and that are not mended. docs/simulate.md lists them."""

import asyncio

import pytest

from orchestrator import Bot, tool
from orchestrator.testing.gemini import Reply, SimulatedGemini
from orchestrator.testing.voice import voice
from tests.runtime.harness import Tts, calling
from turn_events import (
    AudioChunk,
    SpeechEnded,
    SpeechStarted,
    TextChunk,
    ToolCall,
    TurnComplete,
    UserText,
)

pytestmark = pytest.mark.xfail(strict=True, raises=AssertionError)


def said_by(role, call):
    return " ".join(message.text for message in call.history if message.role == role).strip()


async def speak(call, until_ms):
    call.append(SpeechStarted())
    await call.at(until_ms)
    call.append(SpeechEnded())


def booking_bot(booked):
    @tool(read_back="Book it?")
    async def book():
        booked.append(True)

    async def llm(request):
        await asyncio.sleep(0.5)
        yield ToolCall("call-1", "book", "{}") if len(request.messages) == 1 else "Done."

    async def tts(text):
        yield voice(1, 400)

    return Bot(llm=llm, tts=tts, tools=[book])


async def test_late_yes_a_yes_from_before_the_read_back_confirms_nothing():
    """The floor forgets when the speech began once `no_words_ms` has passed."""
    booked = []
    async with calling(booking_bot(booked)) as call:
        call.user_said("A table, please")
        await call.at(100)
        await speak(call, until_ms=600)
        await call.at(3200)  # The read-back was heard from 2600 to 3000.
        call.append(UserText("Yes.", end_of_turn=True))
        await call.at(6000)
    assert not booked


async def test_muted_final_all_that_was_said_before_a_mute_reaches_the_model():
    """Only the first final that follows a mute is taken for earlier speech."""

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


async def test_muted_offline_speech_that_a_mute_ends_during_an_outage_is_answered():
    """Its frames wait for the next connection, but the end of the audio does not."""
    server = SimulatedGemini(heard="A table, please")
    async with calling(Bot(realtime=server.provider())) as call:
        server.drop()
        await call.at(50)
        call.hear(voice(1, 500, 16_000))
        call.mute()
        await call.at(10_000)
    assert said_by("user", call) == "A table, please"


async def test_a_cut_in_a_tool_rounds_first_word_keeps_the_word_before_it():
    """The rounds' texts are joined with no space, so the two words are taken for one."""

    @tool(read_only=True)
    async def look():
        return "sunny"

    async def llm(request):
        if len(request.messages) == 1:
            yield "Let me look."
            yield ToolCall("call-1", "look", "{}")
        else:
            yield "Sunshine all day."

    async def tts(text):
        yield voice(1, 1000)

    async with calling(Bot(llm=llm, tts=tts, tools=[look])) as call:
        call.user_said("The weather?")
        await call.at(1010)
        call.interrupt()
    assert said_by("assistant", call) == "Let me look."


async def test_deleting_the_history_forgets_fixed_text_that_was_waiting():
    """A turn with no voice counts as heard whole, though it was cut before it began."""

    async def llm(request):
        await asyncio.sleep(1)
        yield "Fine."

    async with calling(Bot(llm=llm)) as call:
        call.cue("Greet them.")
        call.say("Your code is 1234.")
        await call.at(500)
        call.delete_history()
    assert said_by("assistant", call) == ""


async def test_a_gemini_reply_with_no_audio_is_not_kept_as_heard():
    """The user's next words join a turn that awaits its turnComplete, and so does their answer."""
    async with calling(Bot(realtime=SimulatedGemini().provider())) as call:
        call.append(UserText("The weather?"))
        call.append(TextChunk("Sunny."))
        call.append(AudioChunk(19_200, 24_000), voice(1, 400))
        await call.at(3000)
        call.append(UserText("And tomorrow?"))
        await call.at(4000)
        call.append(TextChunk(" Rain."))
        call.append(TurnComplete())
        await call.at(15_000)
    assert said_by("assistant", call) == "Sunny."


async def test_a_correction_that_a_mute_overtakes_stops_the_action():
    """The second final of "Yes, but another table" is set aside as muted, and the yes stands."""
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


async def test_a_gemini_turn_whose_turn_complete_overtook_its_transcript_takes_no_other_reply():
    """The turnComplete goes to the turn before, so the next cue's reply is taken for this one's."""
    async with calling(Bot(realtime=SimulatedGemini([Reply(ignore=True)]).provider())) as call:
        call.append(TurnComplete())
        call.append(UserText("The weather?"))
        await call.at(800)
        call.append(AudioChunk(19_200, 24_000), voice(1, 400))
        await call.at(5000)
        call.interrupt()
        call.cue("Greet them.")
        await call.at(5500)
        call.append(TextChunk("Hello."))
        call.append(AudioChunk(19_200, 24_000), voice(2, 400))
        call.append(TurnComplete())
        await call.at(9000)
    assert said_by("assistant", call) == "Hello."
