"""What the model and the user are told when tools, deletions and connections cross."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from orchestrator import Bot, Session, open_log, open_session, tool
from orchestrator.analysis.actions import list_actions
from orchestrator.testing import gemini, openai_realtime
from orchestrator.testing.memory_log import MemoryLog
from tests.runtime.harness import Llm, Tts, calling, cascade
from tests.runtime.test_actions import (
    DONE,
    Desk,
    asked_to_say,
    book,
    propose,
    realtime,
)
from tests.runtime.test_consent import USE, mic
from turn_events import (
    CloseCall,
    Notify,
    ToolCall,
)

# What the model is told


async def test_gemini_learns_the_outcome_though_the_user_speaks_before_it_is_sent():
    desk = Desk()
    first = gemini.Reply(tool=USE, then=lambda result: gemini.Reply(asked_to_say(result)))
    server = gemini.SimulatedGemini(
        [first, gemini.Reply("Let me do that for you.", audio_ms=3000), gemini.Reply()],
        heard=["Yes.", "Is there parking?", "So is it booked?"],
    )
    async with calling(Bot(realtime=server.provider(), tools=desk.tools)) as call:
        await propose(call)
        await mic(call, 0, 300, 400, 2500, 1000, 8000, 1000, 8000)
    assert desk.people == [3]
    told = [text for _, text in server.conversation.turns]
    assert any("executed" in text for text in told + [it.result for it in server.tool_responses])


async def test_a_resumed_action_of_a_tool_that_has_gone_is_not_taken_for_another():
    @tool(read_back="Send {text}?")
    async def send(text: str): ...

    desk, log = Desk(), MemoryLog()
    async with calling(cascade(Llm(book(3), DONE), tools=desk.tools), log=log) as first:
        await propose(first)
        first.confirm(1)
        await first.idle()
    llm = Llm([ToolCall("c2", "send", '{"text": "hi"}')], DONE)
    async with calling(cascade(llm, tools=[send]), log=log, resume=first.stored) as second:
        second.user_said("Send hi")
        await second.idle()
    last = [json.loads(m.text) for m in second.history if m.role == "tool"][-1]
    assert last["status"] == "proposed"


def test_actions_does_not_list_as_declined_what_another_resumption_began(tmp_path):
    async def run(desk, resume, act):
        bot = Bot(llm=Llm(book(3)[1:], [DONE]) if not resume else Llm([DONE]), tools=desk.tools)
        async with open_log(db) as log, Session(bot, log=log, resume=resume) as session:
            await act(session)
            await session.idle()

    async def confirm(session):
        session.confirm(1)

    async def decline(session):
        session.decline(1)

    db, desk = tmp_path / "calls.db", Desk(ms=0, error=OSError("reset"))
    asyncio.run(run(desk, None, propose))
    first = open_session(db)
    asyncio.run(run(desk, first, confirm))
    asyncio.run(run(desk, first, decline))
    assert desk.people == [3]
    assert [it["state"] for it in list_actions(db)] == ["unknown"]


@pytest.mark.parametrize("how", ["button", "slow action"])
async def test_a_request_never_ends_with_the_assistants_own_words(how):
    llm = Llm(book(3), DONE)
    async with calling(cascade(llm, tools=Desk(ms=200 if how == "button" else 5000).tools)) as call:
        await propose(call)
        call.confirm(1) if how == "button" else call.user_said("yes")
        await call.idle()
    assert llm.asked[1][-1][0] in ("user", "system", "tool"), llm.asked[1]


# Deleted history, withdrawn consent


@pytest.mark.parametrize("kind", ["gemini", "openai"])
async def test_deleting_the_history_deletes_a_proposals_arguments_too(kind):
    server, bot = realtime(kind, Desk())
    async with calling(bot) as call:
        await propose(call)
        call.delete_history()
        call.cue("hello")
        await asyncio.sleep(0.3)
    known = server.conversation.turns if kind == "gemini" else server.conversation.items
    assert "hello" in str(known) and "people" not in str(known)


async def test_deleting_the_history_deletes_a_running_lookup_too():
    reply = gemini.Reply(tool=("look", {"city": "Secretville"}))
    server = gemini.SimulatedGemini([reply, gemini.Reply()])
    async with calling(Bot(realtime=server.provider(), tools=Desk(ms=2000).tools)) as call:
        call.cue("weather")
        await call.at(1000)
        call.delete_history()
        await call.at(10_000)
        await call.cue("hello").finished()
    assert "Secretville" not in str(server.conversation.turns)


async def test_deleting_the_history_during_an_action_makes_no_empty_request():
    llm = Llm(book(3), DONE)
    async with calling(cascade(llm, tools=Desk(ms=2000).tools)) as call:
        await propose(call)
        call.user_said("yes")
        await call.at(3000)
        call.delete_history()
        await call.idle()
    assert all(llm.asked)


# Reconnection and waits


async def test_openai_a_drop_while_the_user_speaks_does_not_hold_the_floor_for_30_s():
    server = openai_realtime.SimulatedRealtime(heard="What time is it?")
    async with calling(Bot(realtime=server.provider())) as call:
        await mic(call, 1000, 200)
        server.drop()
        call.cue("hello")
        await mic(call, 0, 40_000)
    assert call.turns[0].timings.sent < 6_000_000


async def test_gemini_speech_that_a_drop_swallows_is_answered_or_reported():
    server = gemini.SimulatedGemini()
    async with calling(Bot(realtime=server.provider(), tts=Tts())) as call:
        await mic(call, 1500, 200)
        server.drop()
        await mic(call, 0, 30_000)
    assert call.turns or call.all(Notify)


async def test_openai_text_typed_during_a_reconnect_reaches_the_model_once():
    server = openai_realtime.SimulatedRealtime()
    async with calling(Bot(realtime=server.provider())) as call:
        server.drop()
        await call.at(100)
        call.user_said("add one coffee")
        await call.idle()
    assert [item.text for item in server.conversation.items].count("add one coffee") == 1


async def test_a_go_away_on_every_new_connection_is_not_a_hot_loop():
    server = gemini.SimulatedGemini(lifetime_ms=50_000)  # Less than its 60 s of warning.
    provider = server.provider()
    connect = provider.connect

    @asynccontextmanager
    async def with_latency():  # Without it the virtual clock never moves.
        await asyncio.sleep(0.05)
        async with connect() as socket:
            yield socket

    provider.connect = with_latency
    async with calling(Bot(realtime=provider)) as call:
        await call.at(10_000)
    assert len(server.connections) <= 10


@pytest.mark.parametrize("read_only", [True, False])
async def test_a_tool_that_hangs_up_has_its_goodbye_heard_and_does_not_wait_30_s(read_only):
    @tool(read_only=read_only)
    async def end_call():
        await call.hang_up("Goodbye 5 now.")

    llm = Llm([ToolCall("c1", "end_call", "{}")], DONE)
    async with calling(cascade(llm, tools=[end_call])) as call:
        await propose(call) if not read_only else None
        call.user_said("yes")
        await call.at(60_000)
    assert call.reasons(CloseCall) == ["drained"] and call.all(CloseCall)[0].t < 10_000_000


async def test_a_result_from_before_the_deletion_is_not_given_to_the_model():
    llm = Llm(book(3), DONE, book(3, "c2"), DONE)
    async with calling(cascade(llm, tools=Desk().tools)) as call:
        await propose(call)
        call.user_said("yes")
        await call.idle()
        call.delete_history()
        await propose(call)
    assert '"table"' not in str(llm.asked[2:])


@pytest.mark.parametrize("ask", ["cue", "user_said"])
async def test_gemini_a_turn_asked_for_after_a_noise_is_sent(ask):
    traits = gemini.SimulatedGemini().provider().traits
    async with calling(Bot(traits=traits)) as call:
        await mic(call, 0, 1000, 200, 300)  # A door slams, and the provider rightly ignores it.
        getattr(call, ask)("hello")
        await mic(call, 0, 60_000)
    assert call.turns[0].timings.sent is not None
