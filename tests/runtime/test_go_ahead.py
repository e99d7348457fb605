"""A yes that is early, unclear or comes with a question gets a short question, and then counts."""

import asyncio

import pytest

from orchestrator import Bot, ConsentJudge
from orchestrator.testing import gemini, openai_realtime
from tests.runtime.harness import Llm, Tts, calling, cascade
from tests.runtime.test_actions import DONE, QUESTION, Desk, book, propose
from tests.runtime.test_consent import mic
from tests.runtime.test_debt import spoken
from turn_events import UserText

GO_AHEAD = "Shall I go ahead?"
READ_BACK_ENDS = 2000


async def answer(call, text):
    """Half a second after the bot has finished."""
    await call.idle()
    now = call.stored.events[-1].t // 1000
    await call.speak(text, now + 500, now + 1000)
    await call.idle()


@pytest.mark.parametrize(
    ("text", "early_ms"),
    [
        ("Yes.", 10),
        ("Yeah", 600),
        ("Yes, that's right.", 1500),
        ("Uh-huh.", -400),
        ("I guess", -400),
    ],
)
async def test_an_early_or_unclear_yes_gets_the_short_question(text, early_ms):
    desk, llm = Desk(), Llm(book(3), DONE)
    async with calling(cascade(llm, tools=desk.tools)) as call:
        call.user_said("A table for three")
        await call.speak(text, READ_BACK_ENDS - early_ms, READ_BACK_ENDS - early_ms + 700)
        await call.idle()
        assert (spoken(call), desk.people) == ([QUESTION, GO_AHEAD], [])
        await answer(call, "Yes.")
    assert (spoken(call)[2:], desk.people, len(llm.asked)) == ([DONE], [3], 2)


@pytest.mark.parametrize(("text", "state"), [("Make it four.", "proposed"), ("No.", "declined")])
async def test_an_objection_over_the_read_back_cuts_it_at_once(text, state):
    async with calling(cascade(Llm(book(3), DONE), tools=Desk().tools)) as call:
        call.user_said("A table for three")
        await call.speak(text, 1000, 1600)
        await call.idle()
    assert (call.voices[0], spoken(call)[-1], call.actions[0].state) == ((3, 800), DONE, state)


async def test_after_two_short_questions_the_model_is_asked():
    async with calling(cascade(Llm(book(3), DONE), tools=Desk().tools)) as call:
        await propose(call)
        for _ in range(3):
            await answer(call, "Hmm.")
    assert spoken(call) == [QUESTION, GO_AHEAD, call.bot.message("yes_or_no"), DONE]


async def test_a_caller_who_ignores_the_short_question_is_told_once_that_nothing_was_done():
    async with calling(cascade(Llm(book(3), DONE), tools=(desk := Desk()).tools)) as call:
        await propose(call)
        await answer(call, "Hmm.")
        await call.at(60_000)
        assert spoken(call) == [QUESTION, GO_AHEAD, call.bot.message("yes_or_no")]
        await answer(call, "Yes.")
    assert desk.people == [3]


@pytest.mark.parametrize("proposes_again", [False, True])
async def test_a_yes_with_a_question_gets_its_answer_and_is_not_forgotten(proposes_again):
    desk = Desk()
    llm = Llm(book(3), *[book(3, "again")] * proposes_again, "In the High Street.", DONE)
    async with calling(cascade(llm, tools=desk.tools)) as call:
        await propose(call)
        await answer(call, "Yes. What's their address?")
        assert (spoken(call), desk.people) == ([QUESTION, "In the High Street.", GO_AHEAD], [])
        await answer(call, "Yes.")
    assert desk.people == [3]


@pytest.mark.parametrize("tts", [None, Tts()])
@pytest.mark.parametrize("kind", ["gemini", "openai"])
async def test_a_realtime_bot_asks_the_short_question_too(kind, tts):
    desk, module = Desk(), gemini if kind == "gemini" else openai_realtime
    use = (
        {"tool": ("book", {"people": 3})}
        if kind == "gemini"
        else {"tools": [("book", {"people": 3})]}
    )

    def reply(prompt):
        if prompt == "A table for three":
            return module.Reply("", then=lambda _: module.Reply(QUESTION), **use)
        return module.Reply(GO_AHEAD if GO_AHEAD in prompt else DONE)

    server_type = gemini.SimulatedGemini if kind == "gemini" else openai_realtime.SimulatedRealtime
    server = server_type(reply, heard=["I guess", "Yes."])
    async with calling(Bot(realtime=server.provider(), tts=tts, tools=desk.tools)) as call:
        await propose(call)
        await mic(call, 0, 300, 500, 6000)
        assert (spoken(call)[-1], desk.people) == (GO_AHEAD, [])
        await mic(call, 500, 8000)
    assert desk.people == [3]


@pytest.mark.parametrize(("sound_ms", "booked"), [(1200, []), (2200, [3]), (None, [])])
async def test_with_finals_only_the_microphone_says_when_a_yes_began(sound_ms, booked):
    async with calling(cascade(Llm(book(3), DONE), tools=(desk := Desk()).tools)) as call:
        call.user_said("A table for three")
        if sound_ms:
            await mic(call, 0, sound_ms, 300, 2200 - sound_ms)
        await call.at(2500)
        call.append(UserText("yeah", end_of_turn=True))
        await call.at(7000)
    assert desk.people == booked


async def test_a_correction_after_a_hesitation_stops_the_action():
    async with calling(cascade(Llm(book(3), DONE), tools=(desk := Desk()).tools)) as call:
        await propose(call)
        await call.speak("Okay.", 2600, 3100)
        await call.speak("Actually, make it four.", 3900, 5200)
        await call.idle()
    assert desk.people == []


async def fails(read_back, answer):
    raise RuntimeError("no model")


async def hangs(read_back, answer):
    await asyncio.sleep(1000)


def says(verdict):
    async def judge(read_back, answer):
        assert (read_back, answer) == (QUESTION, "I guess")
        await asyncio.sleep(0.5)
        return verdict

    return judge


@pytest.mark.parametrize(
    ("judge", "state", "said"),
    [
        (says(True), "executed", DONE),
        (says(False), "declined", DONE),
        *((judge, "proposed", GO_AHEAD) for judge in (says(None), says("no"), fails, hangs)),
    ],
)
async def test_the_applications_judge_decides_an_unclear_answer(judge, state, said):
    bot = cascade(Llm(book(3), DONE), tools=Desk().tools, consent=ConsentJudge(unclear=judge))
    async with calling(bot) as call:
        await propose(call)
        await answer(call, "I guess")
    assert (call.actions[0].state, spoken(call)[-1]) == (state, said)
