"""A long call's requests stay within a bound, and what matters of the rest is not lost."""

from itertools import pairwise

import anyio
import pytest

from orchestrator import ServiceError, tool
from orchestrator.ledger.history import History, size_of
from orchestrator.testing.scripted import ScriptedTts
from orchestrator.text.messages import SUMMARY
from tests.runtime.harness import Llm, calling, cascade
from tests.runtime.test_context_window import Small
from turn_events import LeftOut, Summarized, ToolCall, Usage


async def talk(call, turns, gap_s=0):
    for number in range(turns):
        call.user_said(f"Question {number} is {'very ' * 30}long")
        await call.idle()
        await anyio.sleep(gap_s)


async def test_an_hour_keeps_its_request_size_and_its_work_flat(monkeypatch):
    def counted(history, start=0):
        read.append(len(messages := whole(history, start)))
        return messages

    read, whole = [], History.messages
    monkeypatch.setattr(History, "messages", counted)
    async with calling(cascade(llm := Llm("Yes."))) as call:
        await talk(call, 600, gap_s=5.5)
    sizes = [size_of(it.messages) for it in llm.requests]
    assert call.stored.events[-1].t >= 3_590_000_000
    assert 31_000 < max(sizes[:200]) <= 32_000 and 31_000 < max(sizes[400:]) <= 32_000
    assert max(read[400:600]) <= max(read[:200])
    moves = sum(a.messages[0] != b.messages[0] for a, b in pairwise(llm.requests))
    assert moves == len(call.all(LeftOut)) == 6
    assert len(call.history) == 1200


@pytest.mark.parametrize("refuses", [False, True])
@pytest.mark.parametrize(
    "confirm,note", [(True, "It was done. Do not do it again."), (False, "It was done.")]
)
async def test_an_action_is_remembered_when_its_turn_is_left_out(refuses, confirm, note):
    @tool(confirm=confirm)
    async def pay(amount: int) -> str:
        """Pay."""
        return "receipt 77"

    async def llm(request):
        if request.messages[-1].text == "Pay":
            yield ToolCall("1", "pay", '{"amount":5}')
        else:
            async for piece in small(request):
                yield piece

    small = Small(1000 if refuses else 10_000)
    bot = cascade(llm, tools=[pay], history_chars=None if refuses else 1000)
    async with calling(bot) as call:
        for words in ["Pay", "Yes"] if confirm else ["Pay"]:
            call.user_said(words)
            await call.idle()
        await talk(call, 12)
        for shown, _ in small.asked:
            assert sum("receipt 77" in it.text for it in shown) == 1
            assert sum(len(it.calls) for it in shown) == sum(it.role == "tool" for it in shown)
        assert shown[0].role == "system" and f'"note":"{note}"' in shown[0].text
        call.delete_history()
        await talk(call, 1)
    assert len(small.asked[-1][0]) == 1


@pytest.mark.parametrize("barge_in", [True, False])
async def test_a_large_result_goes_whole_in_its_turn_and_then_costs_no_other(barge_in):
    @tool(read_only=True)
    async def look() -> str:
        """Look."""
        return "x" * 5000

    llm = Llm(
        *["Hi.", [ToolCall("1", "look", "{}")], "Seen.", [ToolCall("2", "look", "{}")], "Yes."]
    )
    bot = cascade(llm, policy={"barge_in": barge_in}, tools=[look], history_chars=3000)
    async with calling(bot) as call:
        await talk(call, 3)
    results = [len(it.text) for it in llm.requests[-1].messages if it.role == "tool"]
    assert len(results) == 2 and results[0] < 1000 and results[1] > 5000
    assert llm.asked[-1][0] == call.said[0]


async def test_a_summary_delays_no_reply_and_survives_a_resume_but_not_a_deletion():
    summarizer = Llm([700, "They asked a lot.", Usage(90, 5)])
    bot = cascade(llm := Llm("Yes."), ScriptedTts(), history_chars=3000, summarizer=summarizer)
    async with calling(bot) as call:
        await talk(call, 30)
    assert {it.timings.first_text - it.timings.sent for it in call.turns} == {100_000}
    assert call.all(LeftOut) == [] and max(size_of(it.messages) for it in llm.requests) < 3200
    assert "User: Question 0 " in summarizer.asked[0][0][1]
    assert "They asked a lot." in summarizer.asked[1][0][1]
    assert call.usage.input_tokens == 90 * len(call.all(Summarized))
    async with calling(bot, resume=call.stored) as later:
        await talk(later, 1)
        assert llm.asked[-1][0] == ("system", SUMMARY + "They asked a lot.")
        assert llm.asked[-1][1] == call.said[call.all(Summarized)[-1].messages]
        assert later.usage.input_tokens == 0
        later.delete_history()
        await talk(later, 1)
    assert len(llm.asked[-1]) == 1


async def test_a_summary_under_way_is_lost_with_the_history():
    summarizer = Llm("Secret.", first_ms=20_000, stubborn=True)
    async with calling(
        cascade(llm := Llm("Yes."), history_chars=1000, summarizer=summarizer)
    ) as call:
        await talk(call, 6)
        call.delete_history()
        await talk(call, 2, gap_s=30)
    assert (len(summarizer.requests), call.all(Summarized), len(llm.asked[-1])) == (1, [], 3)


async def test_a_summary_that_fails_is_made_up_for_by_the_next():
    summarizer = Llm([ServiceError("service", "down")], "All of it.")
    async with calling(cascade(Llm("Yes."), history_chars=2000, summarizer=summarizer)) as call:
        await talk(call, 16)
    assert [it.problem for it in call.all(Summarized)][:2] == ["down", ""]
    assert "Question 0 " in summarizer.asked[1][0][1]
    assert set(call.outcomes) == {"completed"}
