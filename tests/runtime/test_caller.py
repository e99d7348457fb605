"""The caller is heard, whenever they speak and whatever the ASR makes of it."""

import pytest

from orchestrator import Bot, Policy
from orchestrator.testing import gemini, openai_realtime
from tests.runtime.harness import Llm, Tts, calling, cascade
from tests.runtime.test_consent import mic
from turn_events import CloseCall, Notify, SetAside, SpeechEnded, SpeechStarted, UserText

# The first is heard from 200 to 2000 ms, and the second until 6200.
ASKS = "Would you like 1 morning appointment?"
TELLS = (
    "The surgery 1 opens at eight on weekdays and at nine on Saturdays "
    "but it stays shut on Sundays too."
)
REPLY = "Fine 2."


async def report(call, *steps):
    """A number is a time to wait for, and anything else is what the ASR reports."""
    for step in steps:
        await call.at(step) if isinstance(step, int) else call.append(step)


def partial(text, **fields):
    return UserText(text, final=False, **fields)


def last(text, **fields):
    return UserText(text, end_of_turn=True, **fields)


def user_said(llm):
    return [text for role, text in llm.asked[-1] if role in ("user", "system")]


def notices(call):
    return [(it.t // 1000, it.notice) for it in call.all(Notify)]


# Short words


@pytest.mark.parametrize("early_ms", [-300, 10, 240, 400, 900])
@pytest.mark.parametrize("then", ["", " We also have some later in the day if that suits you."])
async def test_a_yes_around_the_end_of_a_question_is_its_answer(early_ms, then):
    llm = Llm(ASKS + then, REPLY)
    async with calling(cascade(llm)) as call:
        call.cue("Ask")
        await call.speak("Yes.", 2000 - early_ms, 2400 - early_ms)
        await call.idle()
    assert (user_said(llm), call.said[-1][1]) == (["Ask", "Yes."], REPLY)


async def test_a_short_answer_is_placed_by_the_pace_of_a_fast_voice():
    question = "Would uncharacteristically straightforward Wednesday appointments suit?"

    async def fast(text):
        yield bytes(72_000)  # 1.5 s

    llm = Llm(question, REPLY)
    async with calling(cascade(llm, fast)) as call:
        call.cue("Ask")
        await call.speak("Yeah.", 800, 1000)
        await call.idle()
    assert user_said(llm) == ["Ask", "Yeah."]


async def test_an_answer_that_begins_as_the_next_cue_does_is_not_lost():
    llm = Llm(ASKS, TELLS, REPLY)
    async with calling(cascade(llm)) as call:
        call.cue("Ask")
        call.cue("Tell")
        await call.speak("Yeah.", 2300, 2600)
        await call.idle()
    assert user_said(llm)[-1] == "Yeah."


async def test_speech_in_the_last_moment_of_a_turn_lets_it_be_heard_whole():
    async with calling(cascade(Llm(ASKS, REPLY))) as call:
        call.cue("Ask")
        await call.speak("Yes.", 1800, 2200)
        await call.idle()
    assert (call.said[1][1], call.turns[0].pauses) == (ASKS, [])


async def test_openai_a_yes_over_the_end_of_a_question_is_answered():
    replies = [openai_realtime.Reply(ASKS, 1800, 200), openai_realtime.Reply(REPLY)]
    server = openai_realtime.SimulatedRealtime(replies, heard="Yes.")
    async with calling(Bot(realtime=server.provider())) as call:
        call.cue("Ask")
        await mic(call, 0, 1400, 400, 4000)
    assert call.said[-2:] == [("user", "Yes."), ("assistant", REPLY)]


@pytest.mark.parametrize(("at_ms", "answered"), [(3000, False), (5800, True)])
async def test_an_ok_costs_no_word_of_a_statement_and_is_answered_only_at_its_end(at_ms, answered):
    async with calling(cascade(Llm(TELLS, REPLY))) as call:
        call.cue("Tell")
        await call.speak("OK.", at_ms, at_ms + 500)
        await call.idle()
    assert [text for _, text in call.said] == ["Tell", TELLS, *["OK.", REPLY] * answered]


@pytest.mark.parametrize("text", ["ok", "👍", "surgery 1 opens at eight"])
async def test_typed_text_is_never_set_aside(text):
    llm = Llm(TELLS, REPLY)
    async with calling(cascade(llm)) as call:
        call.cue("Tell")
        await call.at(700)
        call.user_said(text)
        await call.idle()
    assert user_said(llm)[-1] == text


@pytest.mark.parametrize(
    ("between", "asked"),
    [
        ([], "Oh oh seven"),
        ([SpeechEnded(), 1700, SpeechStarted()], "Oh oh seven"),
        ([SpeechEnded(), 2700, SpeechStarted()], "seven"),
    ],
)
async def test_a_backchannel_that_words_follow_in_one_breath_is_kept(between, asked):
    llm = Llm(TELLS, REPLY)
    async with calling(cascade(llm)) as call:
        call.cue("Tell")
        await report(call, 1000, SpeechStarted(), 1400, UserText("Oh"), UserText("oh"), *between)
        await report(call, 3100, SpeechEnded(), last("seven"), 9000)
    assert user_said(llm)[-1] == asked


@pytest.mark.parametrize(("at_ms", "aside"), [(1100, ["echo"]), (3000, [])])
async def test_the_bots_words_are_echo_only_while_they_are_being_played(at_ms, aside):
    async with calling(cascade(Llm(TELLS, REPLY))) as call:
        call.cue("Tell")
        await call.speak("opens at ate on weekdays", at_ms, at_ms + 1500)
        await call.idle()
    assert call.reasons(SetAside) == aside


# A doubted ASR


@pytest.mark.parametrize("again_ms", [1500, 3050])
@pytest.mark.parametrize("more", [[], [partial("make it")]])
async def test_the_words_of_a_lost_final_are_kept(again_ms, more):
    """The second start is before the wait for the final is over, or just after."""
    llm = Llm(REPLY, first_ms=2000)
    async with calling(cascade(llm)) as call:
        await report(call, SpeechStarted(), partial("Not on Monday"), 1000, SpeechEnded())
        await report(call, again_ms, SpeechStarted(), *more, again_ms + 800, SpeechEnded())
        await report(call, last("make it Friday"), 12_000)
    assert user_said(llm) == ["Not on Monday make it Friday"]


async def test_a_final_that_is_only_late_replaces_its_partial():
    llm = Llm(REPLY)
    async with calling(cascade(llm)) as call:
        await report(call, SpeechStarted(), partial("not on Mon"), 1000, SpeechEnded(), 1400)
        await report(call, SpeechStarted(), 1600, last("Not on Monday,"), 2600, SpeechEnded())
        await report(call, last("make it Friday."), 9000)
    assert llm.asked == [[("user", "Not on Monday, make it Friday.")]]


@pytest.mark.parametrize("stale", ["When do you open?", "when do you", "when do you hope in"])
@pytest.mark.parametrize("at_ms", [1200, 1600, 3000])
async def test_a_stale_partial_changes_nothing(stale, at_ms):
    async with calling(cascade(Llm(TELLS, REPLY))) as call:
        await report(call, SpeechStarted(), 1000, SpeechEnded(), UserText("When do you open?"))
        await report(call, at_ms, partial(stale), 12_000)
    assert call.said == [("user", "When do you open?"), ("assistant", TELLS)]


async def test_words_that_cannot_fit_in_a_knock_do_not_interrupt():
    async with calling(cascade(Llm(TELLS, REPLY))) as call:
        call.cue("Tell")
        await call.speak("Subtitles by the community", 2000, 2100)
        await call.idle()
    assert (call.outcomes, call.reasons(SetAside)) == (["completed"], ["too_many_words"])


async def test_clear_speech_with_no_transcript_is_asked_about_and_the_reply_then_goes_on():
    async with calling(cascade(Llm(TELLS), messages={"unheard": "Pardon 7?"})) as call:
        call.cue("Tell")
        await report(call, 2000, SpeechStarted(), 2400, SpeechEnded(), UserText(""), 15_000)
    assert call.voices == [(1, 1800), (7, 600), (1, 4200)]
    before, asked, after = [text for _, text in call.said[1:]]
    assert (f"{before} {after}", asked) == (TELLS, "Pardon 7?")


async def test_the_user_can_then_say_it_again():
    async with calling(cascade(Llm(TELLS, REPLY), messages={"unheard": "Pardon 7?"})) as call:
        call.cue("Tell")
        await report(call, 2000, SpeechStarted(), 2400, SpeechEnded(), UserText(""))
        await call.speak("Stop.", 4500, 4900)
        await call.idle()
    assert call.voices == [(1, 1800), (7, 600), (2, 600)]


async def test_a_sound_that_the_microphone_shows_to_be_faint_is_not_asked_about():
    async with calling(cascade(Llm(TELLS))) as call:
        call.cue("Tell")
        await mic(call, 0, 2000)
        call.append(SpeechStarted())
        await mic(call, 0, 400)
        await report(call, SpeechEnded(), UserText(""), 9000)
    assert (notices(call), call.voices) == ([], [(1, 6000)])


# Noise


async def clatter(call, from_ms, to_ms, every_ms):
    for ms in range(from_ms, to_ms, every_ms):
        await call.speak("", ms, ms + 100)


@pytest.mark.parametrize("every_ms", [400, 1500, 2600, 4000])
async def test_clatter_delays_a_whole_reply_by_a_few_seconds_in_all(every_ms):
    async with calling(cascade(Llm(TELLS))) as call:
        await report(call, SpeechStarted(), 1000, SpeechEnded(), UserText("When do you open?"))
        await clatter(call, 1300, 40_000, every_ms)
    assert call.turns[-1].outcome == "completed"
    assert call.turns[-1].timings.ended < (1700 + 6000 + 6000) * 1000


async def test_words_in_a_noisy_place_still_stop_the_bot_and_are_waited_for():
    llm = Llm(TELLS * 2, REPLY)
    async with calling(cascade(llm)) as call:
        call.cue("Tell")
        await clatter(call, 500, 7000, 1000)
        await report(call, 8000, SpeechStarted(), 8300, partial("And on"), 9000, UserText("And on"))
        await report(call, 10_500, SpeechEnded(), UserText("holidays?"), 15_000)
    assert (len(llm.asked), user_said(llm)[-1]) == (2, "And on holidays?")


async def test_one_unbroken_sound_is_ended_so_that_the_answer_can_go():
    async with calling(cascade(Llm(REPLY))) as call:
        await report(call, SpeechStarted(), 1000, UserText("When do you open?"), 30_000)
    assert call.turns[0].timings.first_played // 1000 == 4360


QUIET_LINE = Policy(idle_ms=10_000, idle_hang_up=True)


@pytest.mark.parametrize("noise", ["none", "clatter", "steady"])
async def test_a_line_with_no_words_is_prompted_and_then_ends(noise):
    async with calling(Bot(llm=Llm(), tts=Tts(), policy=QUIET_LINE)) as call:
        if noise == "steady":
            call.append(SpeechStarted())
        await clatter(call, 1000, 50_000 * (noise == "clatter"), 1500)
        await call.at(50_000)
    assert [notice for _, notice in notices(call)] == ["idle", "idle", "goodbye"]
    assert (call.said[-1][1], call.reasons(CloseCall)) == (call.bot.message("goodbye"), ["drained"])


@pytest.mark.parametrize("kind", [gemini.SimulatedGemini, openai_realtime.SimulatedRealtime])
async def test_with_no_tts_the_model_says_the_prompts(kind):
    async with calling(Bot(realtime=kind().provider(), policy=QUIET_LINE)) as call:
        await call.at(60_000)
    assert [turn.prompt.split(": ")[-1] for turn in call.turns] == [
        call.bot.message(notice) for notice in ("idle", "idle", "goodbye")
    ]
    assert ({role for role, _ in call.said}, call.reasons(CloseCall)) == (
        {"assistant"},
        ["drained"],
    )
