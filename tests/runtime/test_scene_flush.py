"""A flush that leaves Gemini's output in doubt moves the call to another connection."""

import pytest

from orchestrator import Bot
from orchestrator.testing.gemini import Reply, SimulatedGemini
from orchestrator.testing.voice import voice
from orchestrator.text.messages import WITHDRAWN
from tests.runtime.harness import calling
from turn_events import Notify, Reconnect, SendRequest, SwitchFailed

NEW = "Do not cross the line."
OLD_STATES = {
    "streaming": Reply("Old.", 4000, speed=2),
    "not begun": Reply("Old.", 1200, 7900),
    "ignored": Reply(ignore=True),
    "complete before its audio": Reply("Old.", 1200, 1300, complete="early"),
    "never complete": Reply("Old.", 400, 20, complete="missing"),
    "just complete": Reply("Old.", 200, 400, complete="doubled", doubled_ms=400),
    "in a tool call": Reply("Old.", 1200, 600, tool=("missing", {})),
}


def bot_of(server):
    return Bot(realtime=server.provider(), mic_rate=24_000)


@pytest.mark.parametrize("mode", ["cut", "queue"])
@pytest.mark.parametrize("first_audio_ms", [20, 400, 7900])
@pytest.mark.parametrize("old", OLD_STATES)
async def test_the_new_scene_goes_at_once_and_is_heard_whole(old, first_audio_ms, mode):
    server = SimulatedGemini([OLD_STATES[old], Reply(NEW, 1200, first_audio_ms)], mode)
    async with calling(bot_of(server)) as call:
        call.cue("old")
        await call.at(700)
        call.flush_scene()
        turn = await call.cue("new").finished()
        await call.at(30_000)
    assert call.all(SendRequest)[1].t == 700_000
    assert (turn.outcome, turn.heard_text, call.voices[-1]) == ("completed", NEW, (2, 1200))
    assert sum(ms for mark, ms in call.voices if mark == 1) == call.turns[0].audio_played_ms


async def test_the_new_connection_knows_what_was_heard_and_the_newest_picture():
    server = SimulatedGemini([Reply("One two three four.", 4000, 0), Reply(NEW)])
    async with calling(bot_of(server)) as call:
        call.see(b"first", "image/png")
        call.cue("old")
        await call.at(2100)
        call.see(b"second", "image/png")
        call.flush_scene()
        await call.cue("new").finished()
    assert server.conversation.seeded == [("user", "old"), ("model", "One two…")]
    assert [cue.picture for cue in server.cues] == [b"first", b"second"]


async def test_a_connection_is_kept_ready_only_once_the_application_has_flushed():
    server = SimulatedGemini(lifetime_ms=20_000, go_away_ms=0)
    async with calling(bot_of(server)) as call:
        await call.cue("old").finished()
        await call.at(5000)
        assert len(server.connections) == 1
        call.flush_scene()
        await call.at(30_000)  # The server has closed both by now, and both were made again.
        assert sum(it.closed_at is None for it in server.connections) == 2
    assert not call.all(Reconnect)  # The old turn was surely over, so nothing was in doubt.
    assert all(it.closed_at is not None for it in server.connections)


async def test_when_a_second_connection_is_refused_the_call_goes_on_by_timing():
    server = SimulatedGemini([Reply("Old.", 4000, speed=2), Reply(NEW)])
    async with calling(bot_of(server)) as call:
        call.cue("old")
        await call.at(700)
        server.refuse(1000, status=429)
        call.flush_scene()
        turn = await call.cue("new").finished()
        await call.at(600_000)
    assert (turn.heard_text, call.voices) == (NEW, [(1, 300), (2, 1200)])
    assert (len(call.all(SwitchFailed)), call.all(Notify)) == (1, [])
    assert len(server.refused) < 20


async def test_a_start_that_was_clipped_does_not_count_as_heard():
    new = Reply(NEW, 1500, first_audio_ms=20, speed=2)
    async with calling(bot_of(SimulatedGemini([Reply("Old.", 4000, speed=2), new]))) as call:
        call.cue("old")
        await call.at(700)
        call.interrupt()
        turn = await call.cue("new").finished()
    assert call.voices[-1] == (2, 1100)
    assert (turn.heard_text, turn.heard_is_estimate) == ("cross the line.", True)
    assert (call.history[-1].text, call.history[-1].cut) == ("cross the line.", True)


async def test_words_that_the_user_is_in_the_middle_of_reach_the_new_connection():
    server = SimulatedGemini([Reply(ignore=True), Reply(NEW)], heard="Where now?")
    async with calling(bot_of(server)) as call:
        call.cue("old")
        await call.at(500)
        call.hear(voice(1, 400))
        await call.at(600)
        call.flush_scene()
        await call.at(700)
        call.hear(bytes(48 * 1000))
        await call.at(10_000)
    assert call.said[-2:] == [("user", "Where now?"), ("assistant", NEW)]


async def test_a_deleted_history_is_not_given_to_the_next_connection():
    server = SimulatedGemini([Reply("Secret.", 4000)])
    async with calling(bot_of(server)) as call:
        call.see(b"private", "image/png")
        call.cue("old")
        await call.at(700)
        call.flush_scene()
        call.delete_history()
        call.cue("new")
        await call.at(1500)
        call.flush_scene()
        await call.cue("newer").finished()
    assert server.conversation.turns[0] == ("user", "new")
    assert [cue.picture for cue in server.cues] == [b"private", None, None]


async def test_a_new_connection_is_told_not_to_answer_cues_that_were_flushed_unheard():
    server = SimulatedGemini([Reply("One.", 1200, 5000), Reply("Two.", 1200, 5000), Reply(NEW)])
    async with calling(bot_of(server)) as call:
        for number in (1, 2):
            call.cue(f"old {number}")
            await call.at(number * 500)
            call.flush_scene()
        await call.cue("new").finished()
    told = [text for _, text in server.conversation.seeded]
    assert told == ["old 1", WITHDRAWN, "old 2", WITHDRAWN]
    assert [it.text for it in call.history] == ["old 1", "old 2", "new", NEW]
