"""A caller who is owed something is never left in silence."""

import asyncio

import pytest

from orchestrator import Bot, tool
from orchestrator.testing import gemini, openai_realtime
from tests.runtime.harness import Llm, Tts, calling, cascade
from tests.runtime.test_caller import notices
from tests.runtime.test_consent import mic
from turn_events import Disconnected, Notify, ToolCall, Traits

LOOK = ToolCall("a", "look", "{}")
WAIT = {"waiting": "Hold 5 on."}
ANSWER = "Sunny 2 today."


def looking(seconds, during=lambda: None):
    @tool(read_only=True)
    async def look():
        during()
        await asyncio.sleep(seconds)
        return "sunny"

    return [look]


def spoken(call):
    return [text for role, text in call.said if role == "assistant" and text]


async def test_a_slow_tool_is_covered_again_and_again_in_the_order_heard():
    llm = Llm([100, "Checking 1 now.", LOOK], ANSWER)
    async with calling(cascade(llm, tools=looking(10), messages=WAIT)) as call:
        call.user_said("The weather?")
        await call.idle()
    assert notices(call) == [(4100, "waiting"), (8100, "waiting")]
    assert spoken(call) == ["Checking 1 now.", "Hold 5 on.", "Hold 5 on.", ANSWER]


@pytest.mark.parametrize("kind", ["gemini", "openai"])
async def test_a_realtime_models_slow_tool_is_covered_by_the_tts(kind):
    if kind == "gemini":
        server = gemini.SimulatedGemini([gemini.Reply(ANSWER, tool=("look", {}), mark=2)])
    else:
        calls = openai_realtime.Reply("", tools=[("look", {})])
        server = openai_realtime.SimulatedRealtime([calls, openai_realtime.Reply(ANSWER, mark=2)])
    bot = Bot(realtime=server.provider(), tts=Tts(), tools=looking(8), messages=WAIT)
    async with calling(bot) as call:
        await mic(call, 500, 15_000)
    assert call.voices == [(5, 1800), (2, 1200)]
    assert spoken(call) == ["Hold 5 on.", "Hold 5 on.", ANSWER]


async def test_a_waiting_message_that_the_result_overtakes_is_not_heard():
    bot = cascade(Llm([LOOK], [300, ANSWER]), tools=looking(3.05), messages=WAIT)
    async with calling(bot) as call:
        call.user_said("The weather?")
        await call.idle()
    assert (notices(call), call.voices) == ([(3000, "waiting")], [(2, 900)])


@pytest.mark.parametrize("seconds", [0, 2])
async def test_what_a_tool_says_comes_after_the_preamble_and_before_the_result(seconds):
    tools = looking(seconds, lambda: call.say("Asking 5 around."))
    async with calling(cascade(Llm([100, "Checking 1 now.", LOOK], ANSWER), tools=tools)) as call:
        call.user_said("The weather?")
        await call.idle()
    assert call.voices == [(1, 900), (5, 900), (2, 900)]
    assert spoken(call) == ["Checking 1 now.", "Asking 5 around.", ANSWER]


async def test_a_reply_that_stalls_in_the_middle_is_covered_in_the_order_heard():
    llm = Llm([100, "Let 1 me think. It ", 5000, "is sunny 2."])
    async with calling(cascade(llm, messages=WAIT)) as call:
        call.user_said("The weather?")
        await call.idle()
    assert spoken(call) == ["Let 1 me think.", "Hold 5 on.", "It is sunny 2."]


@pytest.mark.parametrize("interrupted", [False, True])
async def test_a_result_is_told_though_the_user_spoke_meanwhile(interrupted):
    llm = Llm([LOOK], "Still 1 here.", ANSWER)
    async with calling(cascade(llm, tools=looking(5))) as call:
        call.user_said("The weather?")
        await call.speak("Hello?", 1500, 2000)
        await call.at(4000)
        if interrupted:  # The application wants no more of it.
            call.interrupt()
        await call.at(20_000)
    assert spoken(call) == ["Still 1 here.", *[ANSWER] * (not interrupted)]
    assert interrupted or "sunny" in llm.asked[-1][-1][1]


async def test_openai_a_result_is_told_though_the_user_spoke_meanwhile():
    replies = [openai_realtime.Reply(text) for text in ("Still here.", ANSWER)]
    server = openai_realtime.SimulatedRealtime(
        [openai_realtime.Reply("", tools=[("look", {})]), *replies]
    )
    async with calling(Bot(realtime=server.provider(), tools=looking(7))) as call:
        await mic(call, 1000, 1500, 1000, 12_000)
    assert spoken(call) == ["Still here.", ANSWER]


async def test_a_model_that_says_nothing_about_a_result_is_covered_by_a_notice():
    async with calling(cascade(Llm(["Checking 1 now.", LOOK], []), tools=looking(1))) as call:
        call.user_said("The weather?")
        await call.at(60_000)
    assert call.reasons(Notify) == ["unanswered"]


async def test_a_silent_tool_is_the_whole_answer():
    @tool(read_only=True, silent=True)
    async def look():
        return "done"

    async with calling(cascade(Llm([LOOK]), tools=[look])) as call:
        call.user_said("Next page")
        await call.at(60_000)
    assert notices(call) == []


async def test_gemini_a_reply_with_no_audio_ends_in_a_notice():
    server = gemini.SimulatedGemini([gemini.Reply(silent=True)])
    async with calling(Bot(realtime=server.provider(), tts=Tts())) as call:
        await mic(call, 500, 20_000)
    assert spoken(call)[-1] == call.bot.message("rephrase")


async def test_a_reply_that_can_never_start_is_given_up():
    async with calling(Bot(traits=Traits(has_ids=True), tts=Tts())) as call:
        call.append(Disconnected("connection", "gone", retrying=True))
        call.user_said("Hello?")
        await call.idle()
    assert (call.outcomes[0], notices(call)[-1][1]) == ("timed_out", "timeout")
