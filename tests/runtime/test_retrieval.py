"""The `context` hook: its text goes with one request, and its faults and time with none."""

import anyio
import pytest

from orchestrator import Bot, ConfigError, ServiceError
from orchestrator.providers import Gemini, OpenAIRealtime
from orchestrator.testing.openai_realtime import SimulatedRealtime
from orchestrator.testing.scripted import pause
from orchestrator.text.messages import RETRIEVED
from tests.runtime.harness import Llm, calling, cascade
from tests.runtime.test_context_window import Small
from turn_events import ContextAdded, SpeechEnded, SpeechStarted, UserText, masked


def plain(session, request):
    return f"{session.data} on {request.messages[-1].text}"


async def slow(session, request):
    await anyio.sleep(0.5)
    return plain(session, request)


@pytest.mark.parametrize("hook", [plain, slow])
async def test_each_request_has_only_its_own_context(hook):
    async with calling(cascade(llm := Llm("Yes."), context=hook), data="Notes") as call:
        for words in ("Prices", "Hours"):
            call.user_said(words)
            await call.idle()
    assert llm.asked[1] == [
        *call.said[:2],
        ("system", RETRIEVED + "Notes on Hours"),
        ("user", "Hours"),
    ]
    assert [role for role, _ in call.said] == ["user", "assistant"] * 2
    assert [turn.context[0].text for turn in call.turns] == ["Notes on Prices", "Notes on Hours"]
    assert set(masked(call.all(ContextAdded)[0]).text) == {"*"}


async def raises(session, request):
    raise KeyError("a secret")


async def ignores_cancellation(session, request):
    await pause(1500, stubborn=True)
    return "Too late"


@pytest.mark.parametrize(
    ("hook", "problem", "took_ms"),
    [
        (raises, "the context hook raised KeyError", 0),
        (ignores_cancellation, "the context hook took over 1000 ms", 1000),
        (lambda session, request: ["a"], "the context hook gave a list, not text or None", 0),
        (lambda session, request: None, "", 0),
    ],
)
async def test_a_hook_that_gives_nothing_does_not_fail_the_turn(hook, problem, took_ms):
    async with calling(cascade(llm := Llm("Yes."), context=hook)) as call:
        call.user_said("Prices")
        await call.idle()
    assert (call.outcomes, llm.asked) == (["completed"], [[("user", "Prices")]])
    assert [(it.problem, it.took_ms) for it in call.all(ContextAdded)] == [(problem, took_ms)]


async def test_context_that_the_model_has_no_room_for_is_dropped():
    async with calling(cascade(Small(100), context=lambda *_: "x" * 500)) as call:
        call.user_said("Prices")
        await call.idle()
    assert call.said[-1] == ("assistant", "Yes.")


async def test_a_deadline_that_the_hook_used_up_does_not_sicken_the_llm():
    bot = cascade(Llm("Yes.", first_ms=7800), fallback_llm=Llm("Spare."), context=slow)
    async with calling(bot) as call:
        call.user_said("Prices")
        await call.idle()
        assert bot.health["LLM"][0].available
    assert call.said[-1] == ("assistant", "Spare.")


async def test_a_retry_has_the_same_context_without_another_look_up():
    llm = Llm([ServiceError("service", "down")], "Yes.")
    async with calling(cascade(llm, context=slow)) as call:
        call.user_said("Prices")
        await call.idle()
    assert [it.context for it in llm.requests] == ["None on Prices"] * 2
    assert len(call.all(ContextAdded)) == 1


async def test_an_early_request_has_context():
    async with calling(cascade(llm := Llm("Yes."), context=plain)) as call:
        for event in SpeechStarted(), SpeechEnded(), UserText("A table for two"):
            call.append(event)
        await call.idle()
    assert [turn.origin for turn in call.turns] == ["speculation"]
    assert [it.context for it in llm.requests] == ["None on A table for two"]


async def test_openai_realtime_keeps_only_the_latest_context():
    async with (
        (server := SimulatedRealtime()).serve() as url,
        calling(Bot(realtime=OpenAIRealtime("m", url=url), context=slow)) as call,
    ):
        call.cue("Greet")
        await anyio.sleep(0.1)
        call.interrupt()  # While the hook runs.
        for words in ("Prices", "Hours"):
            call.user_said(words)
            await call.idle()
    assert [(it.role, it.text) for it in server.conversation.items if it.role != "assistant"] == [
        ("system", "Greet"),
        ("user", "Prices"),
        ("system", RETRIEVED + "None on Hours"),
        ("user", "Hours"),
    ]
    assert call.outcomes == ["interrupted", "completed", "completed"]


@pytest.mark.parametrize(
    "setting", [{"context": plain}, {"summarizer": Llm()}, {"history_chars": 5000}]
)
def test_what_gemini_cannot_do_is_refused(setting):
    with pytest.raises(ConfigError, match=next(iter(setting))):
        Bot(realtime=Gemini("m", url="ws://127.0.0.1:1"), **setting)
