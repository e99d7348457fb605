"""One utterance has rules of its own, and a user's turn has a limit."""

import asyncio
from types import SimpleNamespace

import pytest

from orchestrator import Bot, ConfigError, Policy, Session, tool
from orchestrator.testing import gemini, openai_realtime
from tests.runtime.harness import Llm, Tts, calling, cascade
from turn_events import (
    ClearSpeaker,
    CloseCall,
    HangUp,
    SpeechEnded,
    SpeechStarted,
    ToolCall,
    UserCommitted,
    UserText,
)

NOTICE = "Notice 1 says that this call is recorded for our training."  # It lasts 3.3 s.


@pytest.mark.parametrize("start_ms", [10, 1000])
async def test_a_notice_is_heard_whole_and_what_was_said_over_it_is_answered_after(start_ms):
    async with calling(cascade(Llm("Reply 2."))) as call:
        call.say(NOTICE, interruptible=False)
        await call.speak("I need a doctor", start_ms, start_ms + 800)
        await call.idle()
    assert (call.voices, call.all(ClearSpeaker)) == ([(1, 3300), (2, 600)], [])
    assert ("user", "I need a doctor") in call.said


async def test_the_application_can_still_stop_it():
    async with calling(cascade(Llm())) as call:
        call.say(NOTICE, interruptible=False)
        await call.at(1000)
        call.interrupt()
    assert call.outcomes == ["interrupted"]


@pytest.mark.parametrize(("start_ms", "heard_ms"), [(200, 3300), (1100, 1500), (2000, 1900)])
async def test_only_speech_that_outlasts_the_grace_stops_the_bot(start_ms, heard_ms):
    async with calling(cascade(Llm("Reply 2."))) as call:
        call.say(NOTICE, grace_ms=1500)
        await call.speak("I need a doctor", start_ms, start_ms + 800)
        await call.idle()
    assert call.voices == [(1, heard_ms), (2, 600)]


async def test_patience_lasts_for_one_answer_and_outranks_the_asrs_own_end_of_turn():
    async with calling(cascade(Llm("Thanks."))) as call:
        call.say("Your number?", patience_ms=4000)
        await call.speak("It is five.", 1000, 2000)
        await call.speak("Then nine.", 5500, 6000)
        await call.speak("Is that all?", 13_000, 14_000)
        await call.idle()
    assert [it.t // 1000 for it in call.all(UserCommitted)] == [10_000, 14_000]


@pytest.mark.parametrize(
    ("words", "start_ms", "hangs_up"),
    [
        ("", 0, True),
        ("Thanks, bye.", 500, True),
        ("You too, take care.", 1700, True),
        ("Wait!", 500, False),
        ("Wait!", 1900, False),
    ],
)
async def test_a_goodbye_is_called_off_by_anything_but_a_farewell(words, start_ms, hangs_up):
    async with calling(cascade(Llm("Yes?"))) as call:
        leaving = asyncio.create_task(
            call.hang_up("Thank you for calling us.", unless_interrupted=True)
        )
        if words:
            await call.speak(words, start_ms, start_ms + 700)
        assert await leaving is hangs_up
        await call.idle()
    assert (bool(call.all(CloseCall)), call.said[-1][1] == "Yes?") == (hangs_up, not hangs_up)


async def test_a_tool_says_a_goodbye_that_may_be_called_off():
    @tool(read_only=True, silent=True)
    async def end_call(session: Session):
        await session.hang_up("Goodbye.", unless_interrupted=True)

    async with calling(cascade(Llm([ToolCall("1", "end_call", "{}")]), tools=[end_call])) as call:
        call.user_said("That's all")
        await call.idle()
    assert (call.said[-1][1], call.reasons(CloseCall)) == ("Goodbye.", ["drained"])


@pytest.mark.parametrize("gives_finals", [True, False])
async def test_a_user_who_never_stops_is_answered_at_the_limit_and_loses_no_words(gives_finals):
    llm = Llm("Reply 1 is this.", "Reply 2.")
    async with calling(cascade(llm, policy={"max_turn_ms": 5000})) as call:
        call.append(SpeechStarted())
        for second in range(1, 10):
            await call.at(second * 1000)
            call.append(UserText(f"part {'x' * second} {second}", final=gives_finals))
        call.append(SpeechEnded())
        await call.idle()
    assert call.reasons(UserCommitted) == ["too_long", "endpoint"]
    assert call.voices == [(1, 1200), (2, 600)]
    assert call.turns[0].timings.first_played < 9_000_000
    assert " ".join(text for _, text in call.said).count("part") == (9 if gives_finals else 2)


class Line:
    caller = "+15005550006"
    target = None

    def transfer_to(self, target):
        self.target = target


async def test_a_transfer_waits_for_the_bots_words():
    async with calling(cascade(Llm()), line=(line := Line())) as call:
        await call.transfer("+15005550001", "Line 1 is next.")
        assert (call.voices, line.target) == ([(1, 1200)], "+15005550001")
    assert (call.all(HangUp)[0].to, call.caller) == ("+15005550001", "+15005550006")


async def test_rules_that_cannot_be_kept_are_refused_where_they_are_asked_for():
    provider = gemini.SimulatedGemini([]).provider()
    with pytest.raises(ConfigError, match="max_turn_ms"):
        Bot(realtime=provider, policy=Policy(max_turn_ms=1))
    async with calling(Bot(realtime=provider, tts=Tts())) as call:
        with pytest.raises(ConfigError, match="cuts its own speech"):
            call.cue("Greet", interruptible=False)
        with pytest.raises(ConfigError, match="needs a cascade"):
            call.say("Number?", patience_ms=3000)
        with pytest.raises(ValueError, match="grace_ms"):
            call.say("Hello", grace_ms=1.5)
        with pytest.raises(ConfigError, match="only a phone call"):
            await call.transfer("+15005550001")


async def test_openais_own_speech_can_be_protected():
    replies = [openai_realtime.Reply(NOTICE, 3000), openai_realtime.Reply("Yes?")]
    async with calling(Bot(realtime=openai_realtime.SimulatedRealtime(replies).provider())) as call:
        call.cue("Read the notice", interruptible=False)
        await call.at(1500)
        call.user_said("Stop")
        await call.idle()
    assert call.outcomes == ["completed", "completed"]


async def test_a_goodbye_that_was_called_off_is_said_again_with_no_read_back():
    @tool(confirm=False, silent=True)
    async def end_call(session: Session):
        await session.hang_up("Thank you for calling us.", unless_interrupted=True)

    ends = [[ToolCall(number, "end_call", "{}")] for number in "12"]
    async with calling(cascade(Llm(ends[0], "Yes?", ends[1]), tools=[end_call])) as call:
        call.user_said("That's all")
        await call.speak("Wait!", 500, 900)
        await call.speak("Never mind, that is all.", 4000, 5000)
        await call.idle()
    assert (call.said[-1][1], call.reasons(CloseCall)) == ("Thank you for calling us.", ["drained"])


async def test_a_second_call_that_a_tool_makes_is_not_inside_that_tool():
    heard = []

    @tool(read_only=True)
    async def tell_the_nurse():
        async with Session(cascade(Llm())) as other:
            await other.hang_up("Message 3 is for the nurse.")
        heard.extend(line.text for line in other.transcript)

    llm = Llm([ToolCall("1", "tell_the_nurse", "{}")], "Reply 2.")
    async with calling(cascade(llm, tools=[tell_the_nurse])) as call:
        call.user_said("Tell her")
        await call.idle()
    assert heard == ["Message 3 is for the nurse."]


async def test_a_task_that_outlives_its_tool_learns_that_the_goodbye_was_called_off():
    tasks = []

    async def part(session):
        await asyncio.sleep(5)
        return await session.hang_up("Goodbye 3 takes a while to say.", unless_interrupted=True)

    @tool(read_only=True)
    async def finish(session: Session):
        tasks.append(asyncio.create_task(part(session)))

    llm = Llm([ToolCall("1", "finish", "{}")], "Reply 2.", "Reply 4.")
    async with calling(cascade(llm, tools=[finish])) as call:
        call.user_said("That is all")
        await call.speak("Wait, one more thing.", 5500, 6500)
        await call.idle()
    assert tasks[0].result() is False


async def test_a_transfer_whose_words_are_refused_leaves_the_line_alone():
    targets = []
    line = SimpleNamespace(caller="+15005550006", transfer_to=targets.append)
    async with calling(cascade(Llm()), line=line) as call:
        with pytest.raises(ValueError, match="blank"):
            await call.transfer("+15005550001", " ")
    assert targets == []
