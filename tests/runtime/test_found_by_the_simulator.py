"""Faults outside the turn rules that simulated calls met, each cut down to its cause."""

import asyncio

from orchestrator import Bot, Policy, tool
from orchestrator.testing.voice import voice
from tests.runtime.harness import calling
from turn_events import Say, SpeechEnded, SpeechStarted, ToolCall, UserText


@tool(read_only=True)
async def look():
    return "sunny"


async def tts(text):
    yield voice(1, 1000)


def said_by(role, call):
    return " ".join(message.text for message in call.history if message.role == role).strip()


async def test_a_cut_in_a_tool_rounds_first_word_keeps_the_word_before_it():
    async def llm(request):
        if len(request.messages) == 1:
            yield "Let me look."
            yield ToolCall("call-1", "look", "{}")
        else:
            yield "Sunshine all day."

    async with calling(Bot(llm=llm, tts=tts, tools=[look])) as call:
        call.user_said("The weather?")
        await call.at(1010)
        call.interrupt()
    assert said_by("assistant", call) == "Let me look."


async def test_the_model_is_not_shown_the_tool_call_of_a_draft_that_was_given_up():
    shown = []

    async def llm(request):
        shown.append([message.role for message in request.messages])
        await asyncio.sleep(0.1)
        yield ToolCall(f"call-{len(shown)}", "look", "{}") if len(shown) < 3 else "Sunny."

    bot = Bot(llm=llm, tts=tts, tools=[look], policy=Policy(speculate=True))
    async with calling(bot) as call:
        call.append(UserText("Tell me the weather in"))
        await call.at(5000)
    assert shown == [["user"], ["user"], ["user", "assistant", "tool"]]


async def test_an_empty_final_does_not_part_a_backchannel_from_the_words_that_follow_it():
    async def llm(request):
        yield "We open at nine. We close at five. We are shut on Sundays. Do come by."

    async with calling(Bot(llm=llm, tts=tts)) as call:
        call.cue("Give the hours.")
        await call.at(600)
        for text in ("Oh oh", ""):
            for heard in (SpeechStarted(), SpeechEnded(), UserText(text)):
                call.append(heard)
                await asyncio.sleep(0.1)
        call.append(UserText("seven", end_of_turn=True))
        await call.at(2000)
    assert said_by("user", call).endswith("Oh oh seven")


async def test_a_tools_words_are_in_the_history_before_a_later_round_that_was_heard_after_them():
    async def llm(request):
        if len(request.messages) == 1:
            yield ToolCall("call-1", "look", "{}")
        else:
            await asyncio.sleep(0.5)
            yield "Sunny."

    async with calling(Bot(llm=llm, tts=tts, tools=[look])) as call:
        call.user_said("The weather?")
        await call.at(100)
        call.append(Say(("Nearly there.",), aside=True))
        await call.at(4000)
    assert said_by("assistant", call) == "Nearly there. Sunny."
