"""Faults of the core that simulated calls found, each cut down to its cause."""

import asyncio

import pytest

from orchestrator import Bot, Policy, tool
from orchestrator.testing import openai_realtime
from orchestrator.testing.voice import voice
from tests.runtime.harness import Llm, Tts, calling, cascade
from turn_events import (
    AudioChunk,
    Connected,
    Disconnected,
    Notify,
    ProviderInterrupted,
    SendRequest,
    SetAside,
    SpeechEnded,
    SpeechStarted,
    TextChunk,
    ToolCall,
    Traits,
    Truncate,
    TurnComplete,
    Usage,
    UserText,
)

SOUND, FLUSH = "sound", "flush"


def gemini(**fields):
    """The test plays the provider."""
    return Bot(traits=Traits(hears=True, starts_replies=True), **fields)


async def play(call, *script):
    """A number waits until that millisecond. A pair is a mark and its milliseconds of audio."""
    for item in script:
        if isinstance(item, int):
            await call.at(item)
        elif isinstance(item, tuple):
            pcm = voice(*item)
            call.append(AudioChunk(len(pcm), 24_000), pcm)
        elif item == SOUND:
            call.hear(voice(1, 100, 16_000))
        elif item == FLUSH:
            call.flush_scene()
        elif isinstance(item, str):
            call.cue(item)
        else:
            call.append(item)


def early(text):
    """A reply's words and its turnComplete, ahead of its audio."""
    return TextChunk(text), Usage(1, 10), TurnComplete()


CUT = ProviderInterrupted(), Usage(1, 0), TurnComplete()
ASKS = UserText("What time is it?")
ASKS_AGAIN = UserText("And where are we?")
ANSWER = ("Noon.", "Home.")

# In each, the reply in voice 1 is stale where it is cut, and the one in voice 2 is the answer.
CROSSINGS = {
    "speech_cuts_a_cue_with_no_output_and_its_answer_overtakes_its_transcript": (
        ["cue", 300, SOUND, *CUT, 1200, *early("Noon."), 1300, ASKS, 2200, (2, 400)],
        [(2, 400)],
    ),
    "an_answer_overtakes_its_transcript_while_a_flushed_turn_is_settling": (
        [
            *["cue", FLUSH, (1, 400), TurnComplete(), 300, SOUND, 1000, *early("Noon.")],
            *[1100, ASKS, 1150, (2, 400)],
        ],
        [(2, 400)],
    ),
    "an_answer_overtakes_its_transcript_after_a_flushed_cue_was_ignored": (
        ["cue", FLUSH, 2800, SOUND, 3400, *early("Noon."), 3500, ASKS, 4200, (2, 400)],
        [(2, 400)],
    ),
    "an_answer_overtakes_its_transcript_in_place_of_an_ignored_cue": (
        ["cue", 800, SOUND, 1500, *early("Noon."), 1600, ASKS, 2400, (2, 400)],
        [(2, 400)],
    ),
    "a_transcript_comes_after_the_whole_of_its_answer": (
        [SOUND, 800, TextChunk("Noon."), (2, 400), TurnComplete(), 900, ASKS],
        [(2, 400)],
    ),
    "the_user_speaks_again_between_an_early_turn_complete_and_its_audio": (
        [
            *[SOUND, 600, ASKS, 700, *early("Noon."), 900, SOUND, 1500, ASKS_AGAIN],
            *[1700, (1, 400), 2300, TextChunk("Home."), (2, 400), TurnComplete()],
        ],
        [(2, 400)],
    ),
    "speech_cuts_an_answer_that_waits_behind_an_early_reply": (
        [
            *["cue", *early("Old."), 100, SOUND, 700, ASKS, 900, SOUND, *CUT, 1200, (1, 100)],
            *[1300, (1, 100), 1400, (1, 100), 1500, (1, 100), 1550, ASKS_AGAIN],
            *[2300, TextChunk("Home."), (2, 400), TurnComplete()],
        ],
        [(2, 400)],
    ),
    "speech_cuts_a_flushed_reply_and_the_cue_behind_it": (
        [
            *["old", (1, 100), FLUSH, "new", 100, SOUND, 110, *CUT, *CUT, 1000],
            *[ToolCall("c", "look", "{}"), *early("Noon."), 1200, ASKS, 2000, (2, 400)],
        ],
        [(2, 400)],
    ),
    "the_user_speaks_again_just_after_a_reconnection": (
        [
            *[Disconnected("connection", "lost", True), SOUND, 1000, Connected(), ASKS],
            *[*early("Noon."), 1200, SOUND, 1700, ASKS_AGAIN, 1800, (1, 400)],
            *[2400, TextChunk("Home."), (2, 400), TurnComplete()],
        ],
        [(2, 400)],
    ),
    "speech_cuts_an_answer_whose_transcript_has_not_come": (
        [
            *["cue", *early("Old."), 100, SOUND, 900, SOUND, *CUT, 1000, ASKS, 1200, (1, 400)],
            *[1600, ASKS_AGAIN, 2300, TextChunk("Home."), (2, 400), TurnComplete()],
        ],
        [(2, 400)],
    ),
}


@pytest.mark.parametrize("crossing", CROSSINGS)
async def test_the_answer_to_speech_is_heard_whole_and_nothing_older_is(crossing):
    script, voices = CROSSINGS[crossing]
    async with calling(gemini()) as call:
        await play(call, *script)
        await call.idle()
    assert (call.voices, call.all(Notify)) == (voices, [])
    assert [text for role, text in call.said if role == "assistant" and text][-1] in ANSWER


async def stall(call):
    asyncio.get_running_loop().stall(2.5)


async def outage(call):
    await play(call, Disconnected("connection", "lost", True), 200, SOUND, 3000, Connected())


@pytest.mark.parametrize("mishap", [None, stall, outage])
async def test_a_cue_does_not_cross_with_the_answer_to_speech_under_way(mishap):
    async with calling(gemini()) as call:
        await play(call, SOUND, 100, "cue")
        if mishap:
            await mishap(call)
        await asyncio.sleep(0.05)
        await play(call, ASKS)
    assert call.all(SendRequest) == []


@pytest.mark.parametrize(
    ("sounds", "policy", "sent_ms"), [(1, {}, 2000), (100, {}, 5000), (100, {"sound_ms": 0}, 0)]
)
async def test_noise_holds_a_cue_back_only_so_long(sounds, policy, sent_ms):
    async with calling(gemini(policy=Policy(**policy))) as call:
        await play(call, SOUND, "cue")
        for at in range(100, sounds * 100, 100):
            await play(call, at, SOUND)
        await call.at(10_000)
    assert call.all(SendRequest)[0].t == sent_ms * 1000


async def test_an_answer_that_stalls_with_words_but_no_audio_fails_audibly():
    async with calling(gemini(tts=Tts())) as call:
        await play(call, ASKS, TextChunk("Noon."))
        await call.idle()
    assert [it.notice for it in call.all(Notify)] == ["waiting", "timeout"]


YES = UserText("Yes.")
AGREES = TextChunk("Fine."), (3, 200), TurnComplete()
# The read-back is heard from 0 to 2000 ms.
ANSWERS = {
    "after the read-back": ([3300, SOUND, 3900, YES, *AGREES], [4]),
    "begun over it": ([1900, SOUND, 2200, SOUND, 2800, YES, *AGREES], []),
    "begun over it, and heard of late": ([1900, SOUND, 2700, SOUND, 2800, YES, *AGREES], []),
    "with a correction on its way": (
        [3300, SOUND, 3900, YES, *AGREES, 4200, SOUND, 5200, UserText("No, wait, for five.")],
        [],
    ),
}


@pytest.mark.parametrize("answer", ANSWERS)
async def test_without_a_voice_detector_a_yes_is_timed_by_the_microphone(answer):
    booked = []

    @tool(read_back="Book a table for {people}?")
    async def book(people: int):
        booked.append(people)

    script, expected = ANSWERS[answer]
    async with calling(gemini(tools=[book])) as call:
        await play(call, "book", ToolCall("c", "book", '{"people": 4}'))
        await play(call, TextChunk("Book a table for 4?"), (1, 2000), TurnComplete(), *script)
        await call.at(30_000)
    assert booked == expected


def booking():
    booked = []

    @tool(read_back="Book?")
    async def book():
        booked.append(True)
        await asyncio.sleep(5)

    return booked, cascade(Llm([ToolCall("c", "book", "{}")], "Done 2."), tools=[book])


@pytest.mark.parametrize(("rest", "runs"), [([], 1), ([UserText("but tomorrow")], 0)])
async def test_a_yes_in_mid_speech_waits_for_the_rest_of_the_words(rest, runs):
    booked, bot = booking()
    async with calling(bot) as call:
        await play(call, "book", 1000, SpeechStarted(), 1300, UserText("Yes,"))
        await play(call, 2000, SpeechEnded(), 3400, *rest, 20_000)
    assert len(booked) == runs


async def test_a_backchannel_while_an_action_runs_cuts_nothing():
    booked, bot = booking()
    async with calling(bot) as call:
        call.cue("book")
        await call.speak("Yes.", 1000, 1300)
        await call.speak("uh-huh", 2500, 2800)
        await call.idle()
    assert (booked, call.reasons(SetAside)) == ([True], ["backchannel"])


async def test_each_round_of_a_cut_turn_is_truncated_within_its_own_audio():
    @tool(read_only=True)
    async def look():
        return "sunny"

    Reply = openai_realtime.Reply
    server = openai_realtime.SimulatedRealtime([Reply(audio_ms=400, tools=[("look", {})]), Reply()])
    async with calling(Bot(realtime=server.provider(), tools=[look])) as call:
        turn = call.cue("go")
        await call.at(1400)
        call.interrupt()
    first = 400 * 48
    assert [it.bytes for it in call.all(Truncate)] == [first, turn.record.played_bytes - first]
