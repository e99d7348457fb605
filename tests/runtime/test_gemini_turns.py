"""When a turn is over, and what a flush lets through, judged from the samples.

Where a second connection is refused, this is about the timing rules. See also test_scene_flush.py.
"""

import asyncio
from random import Random

import pytest

from orchestrator import Bot, Policy, tool
from orchestrator.testing.gemini import Reply, SimulatedGemini
from orchestrator.testing.voice import voice
from tests.runtime.harness import calling
from turn_events import (
    AnswerTool,
    AudioChunk,
    DropAudio,
    GenerationComplete,
    ProviderInterrupted,
    SendRequest,
    SetAside,
    Stall,
    TextChunk,
    Traits,
    TurnComplete,
    UserText,
)

MODES = ["cut", "queue"]
COMPLETIONS = ["late", "prompt", "early", "doubled"]
OWN_SOCKET = Bot(traits=Traits(hears=True, starts_replies=True))


def gemini(*replies, second_cue="cut", **fields):
    return Bot(realtime=SimulatedGemini(replies, second_cue).provider(), **fields)


def send_audio(call, mark, ms):
    pcm = voice(mark, ms)
    call.append(AudioChunk(len(pcm), 24_000), pcm)


@pytest.mark.parametrize("second_cue", MODES)
@pytest.mark.parametrize("complete", COMPLETIONS)
async def test_queued_cues_are_each_heard_whole(complete, second_cue):
    async with calling(gemini(Reply("Hi.", complete=complete), second_cue=second_cue)) as call:
        turns = [call.cue(f"cue {n}") for n in range(3)]
        assert call.pending_turns == 3
        assert [(await turn.finished()).heard_text for turn in turns] == ["Hi."] * 3
    assert call.voices == [(1, 1200), (2, 1200), (3, 1200)]
    assert call.outcomes == ["completed"] * 3


async def test_playback_does_not_wait_for_settling_and_the_turn_waits_for_both():
    reply = Reply(complete="early", first_audio_ms=1500, audio_ms=4000)
    async with calling(gemini(reply)) as call:
        times = (await call.cue("go").finished()).timings
    assert (times.turn_complete, times.first_audio, times.first_played) == (500e3, 1500e3, 1500e3)
    assert times.settled == times.last_audio + 1200e3
    assert times.ended == pytest.approx(5500e3, abs=1000)


@pytest.mark.parametrize(
    ("reply", "outcome", "reason", "ended_ms", "heard"),
    [
        (Reply(silent=True, complete="prompt"), "silent", "no_audio", 6400, []),
        (Reply(ignore=True), "timed_out", "no_output", 8000, []),
        (Reply(complete="missing"), "timed_out", "no_turn_complete", 7600, [(1, 1200)]),
    ],
)
async def test_a_turn_that_the_provider_does_not_finish_still_ends(
    reply, outcome, reason, ended_ms, heard
):
    async with calling(gemini(reply, Reply())) as call:
        first = await call.cue("one").finished()
        await call.cue("two").finished()
    assert (first.outcome, first.reason, first.timings.ended) == (outcome, reason, ended_ms * 1000)
    assert call.voices == [*heard, (2, 1200)]


EARLY = Reply(complete="early", first_audio_ms=1500, audio_ms=4000)
FLUSHES = {
    "before turnComplete": (EARLY, 200, 0),
    "between turnComplete and the audio": (EARLY, 1000, 0),
    "mid-audio, after turnComplete": (EARLY, 2000, 500),
    "mid-audio, before turnComplete": (Reply(audio_ms=4000), 900, 500),
    "during playback only": (EARLY, 5000, 3500),
    "during playback, turnComplete held back": (Reply(audio_ms=4000), 3000, 2600),
    "mid-audio, turnComplete never": (Reply(audio_ms=4000, complete="missing"), 900, 500),
    "after an ignored cue": (Reply(ignore=True), 500, 0),
    "long after an ignored cue": (Reply(ignore=True), 4000, 0),
}


@pytest.mark.parametrize("second_cue", MODES)
@pytest.mark.parametrize("waiting", [0, 2])
@pytest.mark.parametrize("new", [Reply(), Reply(complete="early")], ids=["late", "early"])
@pytest.mark.parametrize("when", FLUSHES)
async def test_a_flush_lets_nothing_old_through_and_the_new_reply_is_whole(
    when, new, waiting, second_cue
):
    old, flush_ms, old_ms = FLUSHES[when]
    async with calling(gemini(old, new, second_cue=second_cue)) as call:
        for _ in range(1 + waiting):
            call.cue("old scene")
        await call.at(flush_ms)
        call.flush_scene("new scene")
        await call.cue("new scene").finished()
    assert call.voices == [(1, old_ms)] * bool(old_ms) + [(2, 1200)]
    assert call.outcomes == ["flushed"] * (1 + waiting) + ["completed"]


@pytest.mark.parametrize("seed", range(150))
async def test_random_flushes_leak_nothing_and_clip_nothing(seed):
    random = Random(seed)
    replies = {
        f"cue {n}": Reply(
            audio_ms=40 * random.randint(5, 80),
            first_audio_ms=random.randint(300, 1800),
            complete=random.choice(COMPLETIONS),
            early_ms=random.randint(700, 1300),
            speed=random.choice([1.5, 4, 20]),
            ignore=random.random() < 0.1,
        )
        for n in range(6)
    }
    server = SimulatedGemini(replies.get, random.choice(MODES))
    async with calling(Bot(realtime=server.provider())) as call:
        for text in replies:
            call.cue(text)
            await asyncio.sleep(random.uniform(0, 4))
            if random.random() < 0.7:
                random.choice([call.flush_scene, call.interrupt])()
        await call.idle()
    marks = {cue.text: number for number, cue in enumerate(server.cues, 1)}
    played = [turn for turn in call.turns if turn.played_bytes]
    assert [mark for mark, _ in call.voices] == [marks[turn.prompt] for turn in played]
    for turn in call.turns:
        if turn.timings.cut is None and not replies[turn.prompt].ignore:
            assert turn.audio_played_ms == replies[turn.prompt].audio_ms


async def test_a_flush_with_nothing_pending_eats_no_reply():
    async with calling(gemini(Reply())) as call:
        call.flush_scene()
        await call.cue("go").finished()
    assert call.voices == [(1, 1200)]


async def test_a_flushed_turn_ends_at_once_but_is_pending_until_it_settles():
    server = SimulatedGemini([EARLY])
    async with calling(Bot(realtime=server.provider())) as call:
        turn = call.cue("go")
        await call.at(1000)
        server.refuse(1000)
        call.flush_scene()
        assert ((await turn.finished()).outcome, call.pending_turns) == ("flushed", 1)
        await call.idle()
    assert (call.turns[0].audio_received_ms, call.turns[0].audio_dropped_ms) == (4000, 4000)
    assert call.said == [("system", "go")]


@pytest.mark.parametrize(("gap_ms", "origins"), [(1200, ["cue"]), (1201, ["cue", "straggler"])])
async def test_audio_after_more_than_quiet_ms_plays_as_a_continuation(gap_ms, origins):
    async with calling(Bot()) as call:
        call.cue("go")
        call.append(TurnComplete())
        send_audio(call, 1, 100)
        await call.at(gap_ms)
        send_audio(call, 1, 100)
        await call.idle()
    assert [turn.origin for turn in call.turns] == origins
    assert (call.voices, call.turns[-1].guessed) == ([(1, 200)], len(origins) == 2)


async def test_stragglers_of_a_cut_turn_are_dropped_and_hold_the_next_cue_back():
    async with calling(Bot()) as call:
        call.cue("old")
        send_audio(call, 1, 100)
        call.append(TurnComplete())
        call.interrupt()
        await call.at(2000)
        send_audio(call, 1, 100)
        call.cue("new")
        await call.at(2500)
        send_audio(call, 1, 100)
        await call.at(4000)
        send_audio(call, 2, 100)
        await call.at(5000)
    assert call.voices == [(2, 100)]
    assert [drop.guess for drop in call.all(DropAudio)] == [True, True]
    assert call.all(SendRequest)[1].t == 3_700_000


async def test_audio_just_after_the_old_turns_turn_complete_is_old():
    async with calling(Bot()) as call:
        call.cue("old")
        send_audio(call, 1, 100)
        call.flush_scene()
        call.cue("new")
        call.append(ProviderInterrupted())
        send_audio(call, 1, 100)
        call.append(TurnComplete())
        await call.at(200)
        send_audio(call, 1, 100)
        await call.at(400)
        send_audio(call, 2, 100)
        call.append(TurnComplete())
        await call.idle()
    assert call.voices == [(2, 100)]
    assert call.reasons(DropAudio) == ["flush", "within_guard"]


async def test_no_spare_byte_crosses_turns():
    async with calling(Bot()) as call:
        for mark in (1, 2):
            turn = call.cue("go")
            await asyncio.sleep(0.3)
            pcm = voice(mark, 100) + b"\x7f"
            for at in range(0, len(pcm), 33):
                call.append(AudioChunk(len(pcm[at : at + 33]), 24_000), pcm[at : at + 33])
            call.append(TurnComplete())
            assert (await turn.finished()).dropped_bytes == 1
    assert call.voices == [(1, 100), (2, 100)]


async def test_audio_at_another_rate_fails_the_turn_and_is_not_played():
    async with calling(Bot()) as call:
        turn = call.cue("go")
        call.append(AudioChunk(4, 16_000), bytes(4))
        assert ((await turn.finished()).outcome, turn.record.reason) == ("failed", "wrong_format")


async def test_a_stalled_loop_is_not_a_silent_provider():
    async with calling(Bot()) as call:
        call.cue("go")
        call.append(TurnComplete())
        send_audio(call, 1, 100)
        await call.at(500)
        asyncio.get_running_loop().stall(2)
        send_audio(call, 1, 100)
        await call.idle()
    assert (call.outcomes, len(call.all(Stall))) == (["completed"], 1)


@pytest.mark.parametrize("second_cue", MODES)
@pytest.mark.parametrize("flush_ms", [100, 500])
async def test_speech_that_follows_a_flushed_turns_tool_call_is_old(flush_ms, second_cue):
    replies = Reply(tool=("look", {})), Reply()

    @tool(read_only=True)
    async def look():
        await asyncio.sleep(0.5)

    server = SimulatedGemini(replies, second_cue)
    async with calling(Bot(realtime=server.provider(), tools=[look])) as call:
        call.cue("old")
        await call.at(flush_ms)
        server.refuse(1000)
        call.flush_scene()
        new = call.cue("new")
        await new.finished()
    assert call.voices == [(2, 1200)]
    expected = "turn_cancelled" if flush_ms == 100 else "tool_result"
    assert [(it.reason, it.silent) for it in call.all(AnswerTool)] == [(expected, True)]


async def test_a_call_to_an_unknown_tool_is_answered_so_that_the_model_goes_on():
    async with calling(gemini(Reply(tool=("nothing", {})))) as call:
        assert (await call.cue("go").finished()).outcome == "completed"
    assert call.reasons(AnswerTool) == ["unknown_tool"]


async def speak_into(call, ms):
    for frame in [voice(5, 20, 16_000)] * (ms // 20) + [bytes(640)] * 30:
        call.hear(frame)
        await asyncio.sleep(0.02)


@pytest.mark.parametrize("complete", COMPLETIONS)
async def test_speech_over_the_bot_cuts_it_and_is_answered(complete):
    long = Reply("A long story.", audio_ms=8000, complete=complete, speed=20)
    async with calling(gemini(long, Reply("Yes, I can."))) as call:
        call.cue("Tell a story")
        await call.at(2000)
        await speak_into(call, 600)
        await call.idle()
    assert call.outcomes == ["interrupted", "completed"]
    assert call.voices[0][1] < 3000
    assert call.voices[1:] == [(2, 1200)]
    assert call.said[-2:] == [("user", "Can you hear me?"), ("assistant", "Yes, I can.")]


async def test_a_transcript_that_trails_its_reply_goes_before_it_in_history():
    async with calling(OWN_SOCKET) as call:
        send_audio(call, 1, 400)
        call.append(TextChunk("Hello."))
        call.append(UserText(" Hi"))
        call.append(UserText(" there"))
        call.append(TurnComplete())
        await call.idle()
    assert call.said == [("user", "Hi there"), ("assistant", "Hello.")]


async def test_case_23_a_reply_cut_off_by_the_provider_is_played_and_flagged():
    async with calling(Bot()) as call:
        turn = call.cue("go")
        call.append(TextChunk("The ball goes to the"))
        send_audio(call, 1, 1200)
        call.append(GenerationComplete())
        call.append(TurnComplete())
        record = await turn.finished()
    assert (record.suspected_cut, record.audio_played_ms) == (True, 1200)


async def test_case_24_silence_after_a_transcript_times_out_and_its_repeat_is_no_turn():
    async with calling(OWN_SOCKET) as call:
        await call.at(6200)
        call.append(UserText("What time is it?"))
        await call.at(61_500)
        call.append(UserText("What time is it?"))
        send_audio(call, 1, 1000)
        await call.at(65_400)
        call.append(TurnComplete())
        await call.at(70_000)
    assert [(turn.outcome, turn.timings.ended) for turn in call.turns] == [("timed_out", 14_200e3)]
    assert (call.reasons(SetAside), call.voices) == (["repeated"], [])


async def test_waiting_turns_and_queued_audio_have_bounds():
    async with calling(Bot(policy=Policy(max_turns=2, max_queued_ms=1000))) as call:
        for _ in range(3):
            call.cue("go")
        send_audio(call, 1, 600)
        send_audio(call, 1, 600)
    assert [(turn.outcome, turn.reason) for turn in call.turns[::2]] == [("failed", "overflow")] * 2


async def stream(call, mark, ms, gap_ms=20):
    for _ in range(ms // 40):
        send_audio(call, mark, 40)
        await asyncio.sleep(gap_ms / 1000)


@pytest.mark.parametrize("gap_ms", [10, 40, 90])
async def test_a_flushed_stream_that_runs_on_through_its_turn_complete_stays_old(gap_ms):
    async with calling(Bot()) as call:
        call.cue("old")
        call.flush_scene()
        call.cue("new")
        await stream(call, 1, 400, gap_ms)
        call.append(TurnComplete())
        await stream(call, 1, 2000, gap_ms)
        call.append(TextChunk("Old."))
        await asyncio.sleep(0.3)
        call.append(TextChunk("New."))
        await stream(call, 2, 400, gap_ms)
        call.append(TurnComplete())
        await call.idle()
    assert (call.voices, call.turns[1].text) == ([(2, 400)], "New.")


async def test_nothing_trails_a_generation_that_ended_well_before_its_turn_complete():
    async with calling(Bot()) as call:
        call.cue("old")
        call.flush_scene()
        call.cue("new")
        await stream(call, 1, 400)
        call.append(GenerationComplete())
        await call.at(1000)
        call.append(TurnComplete())
        await stream(call, 2, 400)
        call.append(TurnComplete())
        await call.idle()
    assert call.voices == [(2, 400)]
