"""A turn is finished, where a service stumbles, and not apologised for."""

import asyncio

import pytest

from orchestrator import Bot, Policy, ServiceError, ToolError, tool
from orchestrator.testing import gemini, openai_realtime
from orchestrator.testing.voice import voice
from orchestrator.text.messages import GO_ON
from tests.runtime.harness import Llm, Tts, calling, cascade
from turn_events import Notify, ToolCall, WordTiming

ONE = "Reply 1 comes here."
TWO = "Reply 2 comes here."
RESET = ServiceError("connection", "reset")


@tool(read_only=True)
def look() -> str:
    """Look it up."""
    return "nothing yet"


async def answer_to_a_question(bot):
    async with calling(bot) as call:
        call.user_said("question")
        await call.idle()
    return call


def apologies(call):
    return [it.notice for it in call.all(Notify) if it.failure]


def speaks_second_time(kind):
    if kind == "cascade":
        return cascade(Llm("", TWO))
    if kind == "text":
        return Bot(llm=Llm([], TWO))
    if kind == "gemini":
        server = gemini.SimulatedGemini([gemini.Reply("", silent=True), gemini.Reply(TWO)])
    else:
        replies = [openai_realtime.Reply("", audio_ms=0), openai_realtime.Reply(TWO)]
        server = openai_realtime.SimulatedRealtime(replies)
    return Bot(realtime=server.provider())


@pytest.mark.parametrize("kind", ["cascade", "text", "gemini", "openai"])
async def test_an_empty_reply_is_asked_for_again(kind):
    call = await answer_to_a_question(speaks_second_time(kind))
    assert (call.said, apologies(call)) == ([("user", "question"), ("assistant", TWO)], [])
    assert call.outcomes == ["completed"]


@pytest.mark.parametrize("first", ["", [ONE, " And", 10, RESET]])
async def test_an_agent_that_acts_alone_is_not_asked_again_once_it_has_answered(first):
    agent = Llm(first, TWO)
    agent.acts_alone = True
    call = await answer_to_a_question(cascade(agent))
    assert (len(agent.requests), len(apologies(call))) == (1, 1)


async def test_at_the_limit_of_tool_rounds_the_model_answers_from_what_it_has():
    def calls_while_it_can(request):
        return ToolCall(request.id, "look", "{}") if request.tools else ONE

    llm = Llm([calls_while_it_can])
    call = await answer_to_a_question(cascade(llm, tools=[look], policy={"tool_rounds": 2}))
    assert (call.turns[0].heard_text, apologies(call)) == (ONE, [])
    assert [it.answer for it in call.turns[0].tools] == ["tool_result"] * 2 + ["too_many_rounds"]


async def test_a_realtime_model_is_told_to_answer_at_the_limit_too():
    server = gemini.SimulatedGemini([gemini.Reply(ONE, tool=("look", {}))])
    bot = Bot(realtime=server.provider(), tools=[look], policy=Policy(tool_rounds=0))
    call = await answer_to_a_question(bot)
    assert (call.turns[0].heard_text, apologies(call)) == (ONE, [])
    assert "Answer the user now" in server.tool_responses[0].result


@pytest.mark.parametrize("rest", [TWO, f"{ONE} {TWO}"])
async def test_an_llm_that_breaks_off_is_followed_by_the_rest_of_the_reply(rest):
    fallback = Llm(rest)
    bot = cascade(Llm([ONE, " Rep", 10, RESET]), fallback_llm=fallback, policy={"retries": 0})
    call = await answer_to_a_question(bot)
    assert fallback.asked == [[("user", "question"), ("assistant", ONE), ("system", GO_ON)]]
    assert call.said == [("user", "question"), ("assistant", f"{ONE} {TWO}")]
    assert (call.voices, apologies(call)) == ([(1, 1200), (2, 1200)], [])


def breaks_after(words, timed):
    async def tts(text):
        for count in range(1, words + 1):
            if timed:
                yield WordTiming(len(" ".join(text.split()[:count])), 300 * count)
            yield voice(1, 300)
        yield b"\1"  # Half a sample.
        raise RESET

    return tts


@pytest.mark.parametrize(
    ("words", "timed", "rest"), [(2, True, ["comes here."]), (2, False, [ONE]), (4, True, [])]
)
async def test_a_tts_that_breaks_off_is_picked_up_and_no_word_is_skipped(words, timed, rest):
    fallback = Tts()
    tts = breaks_after(words, timed)
    bot = cascade(Llm(ONE), tts, fallback_tts=fallback, policy={"retries": 0})
    call = await answer_to_a_question(bot)
    assert (fallback.texts, call.said[1], apologies(call)) == (rest, ("assistant", ONE), [])
    assert call.outcomes == ["completed"]


async def test_text_that_trickles_does_not_hold_the_turn():
    async def trickle(request):
        while True:
            yield "a"
            await asyncio.sleep(5)

    async with calling(Bot(llm=trickle)) as call:
        call.user_said("question")
        await call.at(25_000)
        assert call.outcomes == ["timed_out"]


@pytest.mark.parametrize("kind", [gemini, openai_realtime])
async def test_a_realtime_model_that_trickles_does_not_hold_the_turn(kind):
    simulator = gemini.SimulatedGemini if kind is gemini else openai_realtime.SimulatedRealtime
    server = simulator([kind.Reply(ONE, 60_000, speed=0.01)])
    async with calling(Bot(realtime=server.provider())) as call:
        call.user_said("question")
        await call.at(25_000)
        assert call.outcomes[0] == "timed_out"


@pytest.mark.parametrize("pcm", [bytes(48_000), bytes(10**6), voice(7, 40)], ids=len)
async def test_audio_that_cannot_be_its_words_goes_to_the_fallback(pcm):
    async def tts(text):
        yield pcm

    call = await answer_to_a_question(cascade(Llm(ONE), tts, fallback_tts=Tts()))
    assert (call.voices[-1], call.all(Notify)) == ((1, 1200), [])


async def test_silence_before_a_sound_is_played_whole():
    async def tts(text):
        for pcm in bytes(4801), bytes(4799), voice(7, 300), bytes(4800):
            yield pcm

    call = await answer_to_a_question(cascade(Llm(ONE), tts, fallback_tts=Tts()))
    assert (call.voices, call.turns[0].audio_played_ms) == ([(7, 300)], 600)


@pytest.mark.parametrize(("name", "paid"), [("a service", []), ("", [300])])
async def test_a_silent_read_back_is_not_heard_unless_the_tts_is_a_stand_in(name, paid):
    @tool(read_back="Send {dollars} dollars?")
    async def pay(dollars: int) -> None:
        """Pay."""
        done.append(dollars)

    async def tts(text):
        yield bytes(48_000)

    done, tts.name = [], name
    llm = Llm([ToolCall("a", "pay", '{"dollars":300}')], "Done.")
    async with calling(cascade(llm, tts, tools=[pay])) as call:
        for words in "Pay it", "yes":
            call.user_said(words)
            await call.idle()
    assert done == paid


@pytest.mark.parametrize(
    ("again", "spoken"),
    [
        ("Sure! You owe 10 dollars. Pay today.", ["Sure!", "Pay today."]),
        ("YES! you owe 10 dollars! Pay today.", ["Pay today."]),
        ("Is it due? Yes. You owe 1.0 dollars.", ["Is it due?", "Yes.", "You owe 1.0 dollars."]),
    ],
)
async def test_a_reply_that_begins_again_in_another_way_repeats_no_sentence(again, spoken):
    tts = Tts()
    llm = Llm(["Yes. You owe 10 dollars. Pay ", 500, RESET], again)
    await answer_to_a_question(cascade(llm, tts))
    assert tts.texts == ["Yes.", "You owe 10 dollars.", *spoken]


async def test_a_broken_reply_that_gets_no_rest_is_not_passed_off_as_whole():
    call = await answer_to_a_question(cascade(Llm([ONE, " And", 10, RESET], [])))
    assert (call.outcomes[0], apologies(call)) == ("failed", ["trouble"])


@pytest.mark.parametrize(
    ("error", "route", "notices"),
    [
        (None, "retry", ["done"]),
        (OSError(), "retry", ["in_doubt"]),
        (ToolError("full"), "retry", ["trouble"]),
        (None, "person", ["done", "person"]),
    ],
)
async def test_a_model_that_fails_after_an_action_does_not_invite_a_repeat(error, route, notices):
    async def book():
        if error:
            raise error

    llm = Llm([ToolCall("1", "book", "{}")], [RESET])
    async with calling(cascade(llm, tools=[book], policy={"on_connection": route})) as call:
        for words in ("Book it", "Yes"):
            call.user_said(words)
            await call.idle()
        assert [it.notice for it in call.all(Notify)] == notices
        call.user_said("Hello?")
        await call.idle()
    assert call.all(Notify)[-1].notice in ("trouble", "person")


async def test_an_outcome_that_the_model_has_told_is_not_told_again_at_a_later_failure():
    async def book():
        pass

    llm = Llm([ToolCall("1", "book", "{}")], "It is booked.", [RESET])
    async with calling(cascade(llm, tools=[book])) as call:
        for words in ("Book it", "Yes", "And parking?"):
            call.user_said(words)
            await call.idle()
    assert apologies(call) == ["trouble"]
