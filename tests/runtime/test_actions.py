"""Tools, and side effects that happen once and only with the user's agreement."""

import asyncio
import json
import re

import pytest

from orchestrator import Bot, ToolError, tool
from orchestrator.testing import gemini, openai_realtime
from orchestrator.testing.memory_log import MemoryCall, MemoryLog
from orchestrator.testing.scripted import pause
from orchestrator.testing.voice import voice
from tests.runtime.harness import Llm, calling, cascade
from turn_events import (
    ActionChanged,
    AnswerTool,
    AudioChunk,
    Claimed,
    DropAudio,
    ReadBack,
    RunTool,
    ToolCall,
    ToolWithdrawn,
    TurnComplete,
    UserText,
)

QUESTION = "Book a table for 3 people?"
DONE = "Reply 7 is done."


class Desk:
    """Its `book` takes `ms`, and then raises `error` if there is one."""

    def __init__(self, ms=200, error=None):
        self.booked, self.looked = [], []

        @tool(read_back="Book a table for {people} people?")
        async def book(people: int, idempotency_key: str):
            self.booked.append((people, idempotency_key))
            await asyncio.sleep(ms / 1000)
            if error:
                raise error
            return {"table": 12}

        @tool(read_only=True)
        async def look(city: str):
            self.looked.append(city)
            await asyncio.sleep(ms / 1000)
            return f"sunny in {city}"

        self.tools = [book, look]

    @property
    def people(self):
        return [people for people, _ in self.booked]


def book(people, call="c1"):
    return [100, ToolCall(call, "book", json.dumps({"people": people}))]


def look(city, call="c1"):
    return ToolCall(call, "look", json.dumps({"city": city}))


def results(request):
    return [json.loads(message.text) for message in request.messages if message.role == "tool"]


def states(call):
    return [change.state for change in call.all(ActionChanged)]


async def propose(call):
    """The read-back plays from 200 ms to 2000 ms."""
    call.user_said("A table for three")
    await call.idle()


@pytest.mark.parametrize("yes", ["Yes, please.", "はい、お願いします"])
async def test_a_yes_to_a_heard_read_back_runs_the_action_once_and_the_reply_knows(yes):
    desk, llm = Desk(), Llm(book(3), DONE)
    async with calling(cascade(llm, tools=desk.tools)) as call:
        await propose(call)
        assert (call.said[-1], desk.booked) == (("assistant", QUESTION), [])
        await call.speak(yes, 2500, 3000)
        await call.idle()
    assert desk.booked == [(3, f"{call.id}-1")]
    assert states(call) == ["proposed", "confirmed", "running", "executed"]
    assert call.all(Claimed)[0].seq < call.all(RunTool)[0].seq
    assert [(it["status"], it["result"]) for it in results(llm.requests[1])] == [
        ("executed", {"table": 12})
    ]
    assert (len(llm.requests), call.said[-1]) == (2, ("assistant", DONE))


async def cut_off_then_yes(call):
    await call.speak("wait a second", 1000, 1200)
    await call.speak("yes", 4000, 4200)


async def yes_over_the_read_back(call):
    await call.speak("yes", 1000, 1200)


async def yes_please_over_the_read_back(call):
    await call.speak("yes, go ahead and book it", 1500, 2500)


async def yes_begun_early_with_no_detector(call):
    await call.at(1800)
    call.append(UserText("yes", final=False))
    await call.at(2300)
    call.append(UserText("yes", end_of_turn=True))


async def yes_whose_audio_was_early(call):
    for _ in range(120):
        call.hear(bytes(640))
        await asyncio.sleep(0.02)
    call.append(UserText("yes", end_of_turn=True, audio_ms=1500))


async def correction_in_a_second_final(call):
    await call.at(2500)
    call.append(UserText("yes"))
    await call.at(2800)
    call.append(UserText("but four people"))


async def correction_in_a_late_final(call):
    await call.speak("はい", 2500, 3000)
    await call.at(3400)
    call.append(UserText("いや4人で"))


async def correction_after_a_breath(call):
    await call.speak("yes", 2500, 3000)
    await call.speak("no wait", 3300, 5000)


async def yes_to_something_else(call):
    await call.at(2100)
    await call.say("Do you like fish?").finished()
    await call.speak("yes", 4000, 4200)


async def yes_in_a_later_turn(call):
    await call.speak("what time is it", 2500, 3000)
    await call.speak("yes", 6000, 6200)


async def yes_then_flush(call):
    await call.speak("yes", 2500, 3000)
    call.flush_scene()


async def yes_too_late(call):
    await call.speak("yes", 125_000, 125_200)


def answer(words):
    async def say(call):
        await call.speak(words, 2500, 3000)

    say.__name__ = words
    return say


@pytest.mark.parametrize(
    ("user", "state"),
    [
        (cut_off_then_yes, "proposed"),
        (yes_over_the_read_back, "proposed"),
        (yes_please_over_the_read_back, "proposed"),
        (yes_begun_early_with_no_detector, "proposed"),
        (yes_whose_audio_was_early, "proposed"),
        (answer("yes, but four people"), "proposed"),
        (answer("はい、いや4人で"), "proposed"),
        (answer("uh-huh"), "proposed"),
        (answer("No, thanks."), "declined"),
        (correction_in_a_second_final, "proposed"),
        (correction_in_a_late_final, "proposed"),
        (correction_after_a_breath, "proposed"),
        (yes_to_something_else, "proposed"),
        (yes_in_a_later_turn, "proposed"),
        (yes_then_flush, "cancelled"),
        (yes_too_late, "expired"),
    ],
)
async def test_nothing_else_is_a_yes(user, state):
    desk = Desk()
    async with calling(cascade(Llm(book(3), "I see."), tools=desk.tools)) as call:
        call.user_said("A table for three")
        await user(call)
        await call.idle()
        await asyncio.sleep(5)
    assert (desk.booked, states(call)[-1]) == ([], state)


async def test_changed_arguments_need_a_read_back_and_a_yes_of_their_own():
    desk = Desk()
    async with calling(cascade(Llm(book(3), book(4), DONE), tools=desk.tools)) as call:
        await propose(call)
        call.user_said("yes, but four people")
        await call.idle()
        call.confirm(1)
        await call.idle()
        assert desk.booked == []
        call.user_said("yes")
        await call.idle()
    assert desk.people == [4]
    assert [action.state for action in call.actions] == ["cancelled", "executed"]


async def test_the_apps_own_confirmation_needs_no_read_back_and_the_outcome_is_spoken():
    desk = Desk()
    async with calling(cascade(Llm(book(3), DONE), tools=desk.tools)) as call:
        call.user_said("A table for three")
        await call.at(500)
        call.confirm(1)
        call.confirm(1)
        await call.idle()
    assert (desk.people, call.said[-1]) == ([3], ("assistant", DONE))


async def test_case_13_a_finished_action_is_not_repeated_after_an_interruption():
    desk, llm = Desk(), Llm(book(3), DONE, book(3, "c2"), DONE, book(3, "c3"), DONE)
    async with calling(cascade(llm, tools=desk.tools)) as call:
        await propose(call)
        await call.speak("yes", 2500, 3000)
        await call.speak("hello there", 4400, 4800)
        await call.idle()
        assert (desk.people, len(call.all(ReadBack))) == ([3], 1)
        assert [result["status"] for result in results(llm.requests[3])] == ["executed"] * 2
        call.user_said("The same again")
        await call.idle()
        assert call.said[-1][1] == f"This may already have been done once. {QUESTION}"
        call.user_said("yes")
        await call.idle()
    assert len({key for _, key in desk.booked}) == 2


async def test_an_interruption_cannot_undo_a_running_action_and_the_reply_waits_for_it():
    desk, llm = Desk(ms=5000), Llm(book(3), DONE)
    async with calling(cascade(llm, tools=desk.tools)) as call:
        await propose(call)
        await call.speak("yes", 2500, 3000)
        await call.speak("no, stop that", 4000, 4500)
        await call.idle()
    assert results(llm.requests[1])[0]["status"] == "executed"
    assert ("assistant", "One moment, please.") in call.said


async def test_leaving_the_session_waits_for_a_running_actions_outcome():
    desk = Desk(ms=5000)
    async with calling(cascade(Llm(book(3), DONE), tools=desk.tools)) as call:
        await propose(call)
        call.confirm(1)
        await call.at(3000)
    assert states(call)[-1] == "executed"


@pytest.mark.parametrize(
    ("desk", "expected"),
    [
        (Desk(error=ToolError("no tables left")), ["failed"]),
        (Desk(error=OSError("reset")), ["unknown"]),
        (Desk(ms=40_000), ["unknown", "executed"]),
    ],
)
async def test_the_outcome_says_only_what_is_known(desk, expected):
    async with calling(cascade(Llm(book(3), DONE), tools=desk.tools)) as call:
        await propose(call)
        call.confirm(1)
        await call.at(60_000)
    assert (states(call)[3:], desk.people) == (expected, [3])


async def test_cases_14_and_15_a_discarded_reply_starts_no_tool_and_leaves_none_open():
    desk = Desk()
    answer = [*book(3), look("Kyoto", "c2")]
    async with calling(cascade(Llm(answer, DONE, stubborn=True), tools=desk.tools)) as call:
        call.user_said("That is all")
        await call.at(50)
        call.user_said("except one more thing")
        await call.idle()
    assert (desk.booked, desk.looked, call.actions) == ([], [], [])
    assert call.reasons(AnswerTool) == ["turn_cancelled"]


async def test_case_15_a_proposal_dies_with_its_reply():
    desk = Desk()
    async with calling(cascade(Llm(["Goodbye now.", *book(3)], DONE), tools=desk.tools)) as call:
        call.user_said("That is all")
        await call.speak("except one more thing", 400, 900)
        await call.idle()
        call.confirm(1)
    assert (desk.booked, states(call)) == ([], ["proposed", "cancelled"])


async def test_two_actions_at_once_are_not_confirmed_by_one_yes():
    desk = Desk()
    async with calling(cascade(Llm([*book(3), *book(5, "c2")], "So."), tools=desk.tools)) as call:
        await propose(call)
        call.user_said("yes")
        await call.idle()
    assert desk.people == [3]
    assert call.reasons(AnswerTool) == ["needs_confirmation", "one_at_a_time"]


async def test_read_only_tools_run_in_parallel_and_their_results_make_the_next_request():
    llm = Llm(["Let me look.", look("Kyoto"), look("Osaka", "c2")], DONE)
    async with calling(cascade(llm, tools=Desk(ms=1000).tools)) as call:
        turn = await call.cue("weather").finished()
    assert results(llm.requests[1]) == ["sunny in Kyoto", "sunny in Osaka"]
    assert [role for role, _ in call.said] == [
        "system",
        "assistant",
        "assistant",
        "tool",
        "tool",
        "assistant",
    ]
    assert (turn.timings.turn_complete, turn.heard_text) == (1_100_000, f"Let me look. {DONE}")


@pytest.mark.parametrize(
    ("made", "reason"),
    [
        (ToolCall("c1", "book", '{"people": "many"}'), "bad_arguments"),
        (ToolCall("c1", "look", "{"), "bad_arguments"),
        (ToolCall("c1", "fly", "{}"), "unknown_tool"),
        (look("Kyoto"), "tool_timeout"),
    ],
)
async def test_a_call_that_gives_no_result_is_answered_with_an_error(made, reason):
    llm = Llm([made], DONE)
    async with calling(cascade(llm, tools=Desk(ms=10**6).tools)) as call:
        assert (await call.cue("go").finished()).outcome == "completed"
    assert (call.reasons(AnswerTool), list(results(llm.requests[1])[0])) == ([reason], ["error"])


async def test_a_late_result_is_not_taken_for_that_of_a_later_call_with_the_same_id():
    @tool(read_only=True)
    async def look(city: str):
        await pause(1500 if city == "Kyoto" else 900, stubborn=True)
        return city

    calls = [[ToolCall("call_0", "look", json.dumps({"city": it}))] for it in ("Kyoto", "Osaka")]
    llm = Llm(*calls, DONE)
    async with calling(cascade(llm, policy={"tool_ms": 1000}, tools=[look])) as call:
        await call.cue("go").finished()
    assert llm.asked[2][-1] == ("tool", '"Osaka"')


async def test_a_call_is_run_though_a_cut_turns_call_with_the_same_id_is_still_running():
    desk, llm = Desk(ms=1000), Llm([look("Kyoto")], [look("Osaka")], DONE)
    async with calling(cascade(llm, tools=desk.tools)) as call:
        call.user_said("Kyoto?")
        await call.at(300)
        call.user_said("No, Osaka")
        await call.idle()
    assert (desk.looked, llm.asked[2][-1]) == (["Kyoto", "Osaka"], ("tool", '"sunny in Osaka"'))


async def test_an_action_and_a_later_call_with_the_same_id_keep_their_own_results():
    desk, llm = Desk(ms=1000), Llm(book(3), [100, look("Kyoto")], DONE)
    async with calling(cascade(llm, tools=desk.tools)) as call:
        await propose(call)
        call.user_said("What is the weather like?")
        await asyncio.sleep(0.05)
        call.confirm(call.actions[0].id)
        await call.idle()
    assert call.actions[0].result == '{"table":12}'
    assert ("tool", '"sunny in Kyoto"') in llm.asked[2]


async def test_tool_rounds_are_bounded():
    desk = Desk()
    async with calling(cascade(Llm([look("Kyoto")]), tools=desk.tools)) as call:
        assert (await call.cue("go").finished()).outcome == "failed"
    assert len(desk.looked) == 5


async def test_a_call_that_the_provider_withdraws_is_cancelled_and_not_answered():
    async with calling(Bot(tools=Desk().tools)) as call:
        call.cue("go")
        call.append(look("Kyoto"))
        call.append(ToolWithdrawn("c1"))
        await call.at(1000)
    assert call.reasons(AnswerTool) == ["withdrawn"]


def asked_to_say(result):
    return re.search(r"Book[^\"]*", result)[0]


def realtime(kind, desk, read_back=asked_to_say, heard="Yes, please."):
    """A model that proposes a booking, reads back what it is told to, and then says it is done."""
    use = ("book", {"people": 3})
    if kind == "gemini":
        first = gemini.Reply(tool=use, then=lambda result: gemini.Reply(read_back(result)))
        server = gemini.SimulatedGemini([first, gemini.Reply(DONE)], heard=heard)
    else:
        Reply = openai_realtime.Reply
        first = Reply("", tools=[use], then=lambda result: Reply(read_back(result)))
        server = openai_realtime.SimulatedRealtime([first, Reply(DONE)], heard=heard)
    return server, Bot(realtime=server.provider(), tools=desk.tools)


async def speak_into(call):
    rate = call.bot.input_rate
    for frame in [voice(5, 20, rate)] * 20 + [bytes(rate // 25)] * 60:
        call.hear(frame)
        await asyncio.sleep(0.02)


@pytest.mark.parametrize("kind", ["gemini", "openai"])
@pytest.mark.parametrize(
    ("read_back", "heard", "people"),
    [
        (asked_to_say, "Yes, please.", [3]),
        (lambda _: "Sure. Book a table for three people?", "はい", [3]),
        (lambda _: "Book a table for four people?", "Yes, please.", []),
        (lambda _: "Nice weather, isn't it?", "Yes, please.", []),
        (asked_to_say, "Yes, but four people.", []),
    ],
)
async def test_a_speech_model_reads_back_and_is_held_to_its_words(kind, read_back, heard, people):
    desk = Desk()
    server, bot = realtime(kind, desk, read_back, heard)
    async with calling(bot) as call:
        await propose(call)
        await asyncio.sleep(0.3)
        await speak_into(call)
        await call.idle()
    assert desk.people == people
    told = server.cues if kind == "gemini" else server.conversation.items
    assert sum('"executed"' in item.text for item in told) == len(people)


@pytest.mark.parametrize("kind", ["gemini", "openai"])
async def test_a_yes_over_a_speech_models_read_back_runs_nothing(kind):
    desk = Desk()
    async with calling(realtime(kind, desk, heard="Yes.")[1]) as call:
        call.user_said("A table for three")
        await call.at(1100)
        await speak_into(call)
        await call.idle()
    assert desk.booked == []


async def test_a_model_that_calls_again_on_the_yes_gets_the_outcome_and_says_it_once():
    desk = Desk()
    use = ("book", {"people": 3})
    first = gemini.Reply(tool=use, then=lambda result: gemini.Reply(asked_to_say(result)))
    server = gemini.SimulatedGemini([first, gemini.Reply(DONE, tool=use)], heard="Yes.")
    async with calling(Bot(realtime=server.provider(), tools=desk.tools)) as call:
        await propose(call)
        await speak_into(call)
        await call.idle()
    assert (desk.people, len(server.cues), len(call.turns)) == ([3], 1, 2)
    assert json.loads(server.tool_responses[1].result)["status"] == "executed"


async def test_case_12_a_silent_tools_result_causes_no_second_answer():
    @tool(read_only=True, silent=True)
    async def show_map():
        await asyncio.sleep(0.04)

    server = openai_realtime.SimulatedRealtime([openai_realtime.Reply(tools=[("show_map", {})])])
    async with calling(Bot(realtime=server.provider(), tools=[show_map])) as call:
        call.cue("where")
        await call.at(10_000)
    assert call.voices == [(1, 1200)]
    assert server.conversation.items[-1].role == "output"


async def test_case_12_where_a_result_cannot_be_silent_the_repeat_is_suppressed():
    @tool(read_only=True, silent=True)
    async def show_map():
        await asyncio.sleep(0.04)

    def audio(mark):
        return AudioChunk(48_000, 24_000), voice(mark, 1000)

    async with calling(Bot(tools=[show_map])) as call:
        call.cue("where")
        call.append(*audio(1))
        await call.at(2010)
        call.append(ToolCall("c1", "show_map", "{}"))
        call.append(TurnComplete())
        await call.at(2600)
        call.append(*audio(2))
        call.append(TurnComplete())
        await call.idle()
    assert (call.voices, call.outcomes) == ([(1, 1000)], ["completed"])
    assert call.reasons(DropAudio) == ["silent_result"]


async def test_case_16_the_provider_gets_a_tools_result_though_the_turn_was_cut():
    reply = openai_realtime.Reply("", tools=[("look", {"city": "Kyoto"})])
    server = openai_realtime.SimulatedRealtime([reply, openai_realtime.Reply()])
    async with calling(Bot(realtime=server.provider(), tools=Desk(ms=300).tools)) as call:
        call.cue("weather")
        await call.at(500)
        call.interrupt()
        await call.idle()
    assert [item.text for item in server.conversation.items if item.role == "output"] == [
        '"sunny in Kyoto"'
    ]
    assert call.voices == []


@pytest.mark.parametrize(("confirmed", "state"), [(False, "proposed"), (True, "executed")])
async def test_a_resumed_session_has_the_history_and_the_actions(confirmed, state):
    desk, log = Desk(), MemoryLog()
    async with calling(cascade(Llm(book(3), DONE), tools=desk.tools), log=log) as first:
        await propose(first)
        if confirmed:
            first.confirm(1)
            await first.idle()
    llm = Llm(book(3), DONE)
    async with calling(cascade(llm, tools=desk.tools), log=log, resume=first.stored) as second:
        assert (second.history, second.actions[0].state) == (first.history, state)
        second.user_said("yes")
        await second.idle()
        assert desk.people == [3] * confirmed
        second.user_said("yes")
        await second.idle()
    assert desk.booked == [(3, f"{first.id}-1")]


async def test_resuming_one_session_twice_runs_its_action_once():
    desk, log = Desk(), MemoryLog()
    bot = cascade(Llm(book(3), DONE), tools=desk.tools)
    async with calling(bot, log=log) as first:
        await propose(first)
    for state in ("executed", "unknown"):
        async with calling(bot, log=log, resume=first.stored) as again:
            again.confirm(1)
            await again.idle()
        assert again.actions[0].state == state
    assert desk.people == [3]


async def test_a_session_that_died_mid_reply_is_resumed_with_what_had_been_heard():
    bot = cascade(Llm("First 1 part. Second 2 part. Third 3 part."))
    async with calling(bot) as first:
        first.user_said("go")
        await first.at(1250)
        died = MemoryCall(first.stored.events)
    async with calling(bot, resume=died) as second:
        assert second.said == [("user", "go"), ("assistant", "First 1 part.")]


async def test_a_binding_that_comes_with_a_call_cannot_run_a_declined_action():
    ran = []

    async def pay():
        ran.append("pay")

    @tool(read_only=True)
    async def look():
        ran.append("look")

    # As when an LLM makes its next call by copying one from the history.
    llm = Llm([ToolCall("1", "pay", "{}")], [ToolCall("2", "look", "{}", binding=1)], "Reply 2.")
    async with calling(cascade(llm, tools=[pay, look])) as call:
        call.user_said("Pay it")
        await call.idle()
        call.decline(1)
        call.user_said("Only look")
        await call.idle()
    assert ran == ["look"]
