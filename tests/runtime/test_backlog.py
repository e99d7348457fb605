"""Turns that wait in a long line keep their order, and no input looks at them."""

import asyncio

from orchestrator import Policy
from tests.runtime.harness import Llm, calling, cascade
from turn_events import TurnCut


async def test_a_line_of_cues_is_spoken_in_order_and_a_reply_to_the_user_goes_first():
    async with calling(cascade(Llm("Reply 1."), policy={"barge_in": False})) as call:
        cues = [call.cue(f"cue {number}") for number in range(50)]
        assert (call.pending_turns, len(call._entered.state.turns.current)) == (50, 2)
        call.user_said("a question")
        await call.idle()
    asked = [text for role, text in call.said if role != "assistant"]
    assert asked == ["cue 0", "a question", *(f"cue {number}" for number in range(1, 50))]
    assert {cue.record.outcome for cue in cues} == {"completed"}


async def test_a_flush_takes_the_whole_line_and_one_too_many_fails():
    most = Policy().max_turns
    async with calling(cascade(Llm("Reply 1."))) as call:
        cues = [call.cue("go") for _ in range(most + 1)]
        call.flush_scene()
        assert (await call.cue("after").finished()).outcome == "completed"
    assert [cue.record.outcome for cue in cues] == ["flushed"] * most + ["failed"]
    assert [cut.turn for cut in call.all(TurnCut)] == [most + 1, *range(1, most + 1)]


async def test_no_input_asks_those_who_wait_for_other_turns():
    async with calling(cascade(Llm("Reply 1."))) as call:
        waits = [asyncio.create_task(call.cue("go").finished()) for _ in range(3)]
        assert (await waits[0]).outcome == "completed"
        assert not call._entered._changes.waiters
    assert [turn.reason for turn in await asyncio.gather(*waits[1:])] == ["session_ended"] * 2
