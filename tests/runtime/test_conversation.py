"""Barge-in, user turns and heard-only history in a cascade. Cases are known field faults."""

import asyncio

import pytest

from orchestrator import Listener, ServiceError, Tagged, tool
from orchestrator.testing.voice import voice
from tests.runtime.harness import Llm, Tts, calling, cascade
from turn_events import (
    CloseCall,
    DropAudio,
    FinalizeSpeech,
    Ignore,
    MicAudio,
    SetAside,
    SpeechEnded,
    SpeechStarted,
    ToolCall,
    UserJoined,
    UserText,
    WordTiming,
)

ONE = "Reply 1 comes here."
TWO = "Reply 2 comes here."
TEN_ITEMS = " ".join(f"Item 1 {letter}x." for letter in "abcdefghij")


@pytest.mark.parametrize("stubborn", [False, True])
async def test_case_1_a_barge_in_before_playback_drops_the_reply_even_after_the_next_opens(
    stubborn,
):
    tts = Tts(first_ms=300, gap_ms=650, stubborn=stubborn)
    async with calling(cascade(Llm(ONE, "Reply 2.", first_ms=0), tts)) as call:
        call.user_said("first")
        await call.at(150)
        call.append(UserText("wait", final=False))
        await call.speak("wait a moment", 150, 900)
        await call.idle()
    assert call.voices == [(2, 600)]
    assert len(call.all(DropAudio)) == stubborn


async def test_case_2_a_reply_is_interruptible_after_all_its_audio_has_come():
    async with calling(cascade(Llm(TEN_ITEMS), policy={"read_ahead_ms": 60_000})) as call:
        turn = call.cue("list")
        await call.at(4200)
        assert call.pending_turns == 0
        call.interrupt()
        await call.at(20_000)
    assert call.voices == [(1, 4000)]
    assert (turn.record.audio_played_ms, turn.record.audio_dropped_ms) == (4000, 5000)


@pytest.mark.parametrize(("words", "voices"), [("and tomorrow", [(2, 1200)]), ("", [(1, 1200)])])
async def test_cases_3_and_18_a_prepared_reply_is_held_while_the_user_has_the_floor(words, voices):
    async with calling(cascade(Llm(ONE, TWO, first_ms=500))) as call:
        call.user_said("the weather today")
        await call.speak(words, 530, 1500)
        assert call.voices == []
        await call.idle()
    assert call.voices == voices


async def test_case_4_a_wholly_unheard_reply_stays_out_of_history():
    llm = Llm(ONE, TWO)
    async with calling(cascade(llm)) as call:
        call.user_said("first")
        await call.at(210)
        call.user_said("say that again")
        await call.idle()
    assert call.turns[0].audio_played_ms == 10
    assert llm.asked[1] == [("user", "first"), ("user", "say that again")]


async def test_case_6_heard_words_are_kept_and_marked_as_cut():
    llm = Llm(TEN_ITEMS, TWO)
    async with calling(cascade(llm)) as call:
        call.user_said("list")
        await call.at(200 + 4 * 900 + 700)
        call.user_said("stop there")
        await call.idle()
    cut = llm.requests[1].messages[1]
    assert (cut.text, cut.cut) == ("Item 1 ax. Item 1 bx. Item 1 cx. Item 1 dx. Item 1", True)
    assert (call.turns[0].delivered_chunks, call.turns[0].heard_is_estimate) == (4, True)


async def test_word_timings_make_the_heard_text_exact():
    async def tts(text):
        for chars, ms in ((1, 100), (5, 200), (12, 2000)):
            yield WordTiming(chars, ms)
        yield voice(1, 2000)

    async with calling(cascade(Llm("A big surprise", first_ms=0), tts)) as call:
        turn = call.cue("go")
        await call.at(250)
        call.interrupt()
    assert (turn.record.heard_text, turn.record.heard_is_estimate) == ("A big", False)


async def test_case_7_a_cut_greeting_precedes_the_question_that_cut_it():
    llm = Llm(TWO)
    async with calling(cascade(llm)) as call:
        call.say("Hello 1. Welcome 1 to our long long greeting.")
        await call.speak("Are you open?", 700, 1400)
        await call.idle()
    assert llm.asked == [[("assistant", "Hello 1."), ("user", "Are you open?")]]


async def test_a_cut_turn_resumes_from_its_first_chunk_not_heard_to_the_end():
    tts = Tts()
    async with calling(cascade(Llm("First 1. Second 2. Third 3."), tts)) as call:
        turn = call.cue("go")
        await call.at(1000)
        call.interrupt()
        rest = await call.resume(await turn.finished()).finished()
    assert (rest.heard_text, rest.continues) == ("Second 2. Third 3.", 1)
    assert call.voices == [(1, 600), (2, 800), (3, 600)]


async def test_case_10_a_microphone_that_stops_mid_utterance_ends_the_turn():
    async def asr(microphone):
        async for frame in microphone:
            yield UserText("half a sentence") if not frame else SpeechStarted()

    llm = Llm(ONE)
    async with calling(cascade(llm, asr=asr)) as call:
        call.hear(bytes(640))
        await call.at(6000)
    assert [(it.reason, it.t) for it in call.all(FinalizeSpeech)] == [("mic_stalled", 1_000_000)]
    assert (llm.asked, call.voices) == ([[("user", "half a sentence")]], [(1, 1200)])


async def test_a_partial_stands_in_for_a_final_that_never_comes():
    llm = Llm(ONE)
    async with calling(cascade(llm)) as call:
        call.append(UserText("where is my", final=False))
        await call.idle()
    assert llm.asked == [[("user", "where is my")]]


async def test_case_11_a_hesitant_turn_gets_one_answer():
    llm = Llm([1100, ONE], [900, TWO], stubborn=True)
    async with calling(cascade(llm)) as call:
        await call.speak("a table", 0, 1000)
        await call.speak("for four", 1200, 2000)
        await call.idle()
    assert call.voices == [(2, 1200)]
    assert llm.asked[1] == [("user", "a table for four")]


async def test_replies_that_return_in_reverse_order_speak_only_the_new_one():
    async with calling(cascade(Llm([2000, ONE], [100, TWO], stubborn=True))) as call:
        call.user_said("first")
        await call.at(100)
        call.user_said("second")
        await call.at(5000)
    assert call.voices == [(2, 1200)]
    assert call.turns[1].timings.first_played == 300_000
    assert call.reasons(Ignore) == ["barge_in"] * 2  # Its text, and the sentence.


@pytest.mark.parametrize(
    ("first_ms", "asked", "continues"),
    [
        (500, [("user", "大阪、ではなく京都")], 0),
        (0, [("user", "大阪、"), ("user", "ではなく京都")], 1),
    ],
)
async def test_case_17_a_late_final_amends_its_turn_or_continues_it(first_ms, asked, continues):
    llm = Llm(ONE, TWO, first_ms=first_ms)
    policy = {"endpoint_ms": 500, "speculate": False}
    async with calling(cascade(llm, policy=policy, listener=Listener(endings=False))) as call:
        call.append(SpeechStarted())
        await call.at(600)
        call.append(UserText("大阪、", audio_ms=0))
        await call.at(2200)
        call.append(SpeechEnded(2200))
        await call.at(2900)
        call.append(UserText("ではなく京都", audio_ms=700))
        await call.idle()
    assert call.turns[0].timings.sent == 2_700_000
    assert llm.asked[1] == asked
    assert (call.all(UserJoined)[1].reason, call.all(UserJoined)[1].continues) == (
        "late_final",
        continues,
    )


async def test_split_finals_make_one_user_turn():
    llm = Llm(ONE)
    async with calling(cascade(llm, policy={"speculate": False})) as call:
        call.append(UserText("a table"))
        await call.at(300)
        call.append(UserText("yeah"))
        await call.idle()
    assert llm.asked == [[("user", "a table yeah")]]


@pytest.mark.parametrize(
    ("words", "resumed_ms"), [("", 4300), ("uh-huh", 2300), ("なるほど", 2300), ("Item 1 cx", 2300)]
)
async def test_cases_19_and_20_a_murmur_a_backchannel_or_an_echo_only_pauses(words, resumed_ms):
    llm = Llm(TEN_ITEMS, TWO)
    async with calling(cascade(llm)) as call:
        call.user_said("list")
        await call.speak(words, 2100, 2300)
        await call.idle()
        call.user_said("thanks")
        await call.idle()
    assert call.voices == [(1, 9000), (2, 1200)]
    assert call.turns[0].pauses == [(2_100_000, resumed_ms * 1000)]
    assert llm.asked[1] == [("user", "list"), ("assistant", TEN_ITEMS), ("user", "thanks")]


@pytest.mark.parametrize("words", ["違う", "no", "yes, but wait"])
async def test_even_one_real_word_interrupts(words):
    async with calling(cascade(Llm(TEN_ITEMS, TWO))) as call:
        call.user_said("list")
        await call.speak(words, 2000, 2300)
        await call.idle()
    assert call.voices == [(1, 1800), (2, 1200)]


@pytest.mark.parametrize("words", ["はい", "on the aisle"])
async def test_after_the_bot_has_finished_an_acknowledgement_or_its_own_words_are_an_answer(words):
    llm = Llm("Window or on the aisle?", TWO)
    async with calling(cascade(llm)) as call:
        await call.cue("ask").finished()
        await call.speak(words, 2200, 2600)
        await call.idle()
    assert llm.asked[1][-1] == ("user", words)


async def test_without_barge_in_the_bot_finishes_and_then_answers():
    async with calling(cascade(Llm(ONE, TWO), policy={"barge_in": False})) as call:
        call.user_said("first")
        await call.speak("second", 500, 800)
        await call.idle()
    assert call.voices == [(1, 1200), (2, 1200)]


@pytest.mark.parametrize(("more", "voice_heard", "at_ms"), [("", 1, 860), ("for four", 2, 1160)])
async def test_a_reply_made_ahead_is_held_until_the_turn_is_confirmed(more, voice_heard, at_ms):
    async with calling(cascade(Llm(ONE, TWO))) as call:
        call.append(UserText("a table"))
        await call.at(300)
        if more:
            call.append(UserText(more))
        await call.idle()
    assert call.voices == [(voice_heard, 1200)]
    assert call.turns[-1].timings.first_played == at_ms * 1000
    assert call.said[0] == ("user", f"a table {more}".strip())


async def test_a_muted_microphone_reaches_nothing_and_cannot_interrupt():
    frames = []

    async def asr(microphone):
        microphone.pipe(frames.append)
        yield await asyncio.Future()

    async with calling(cascade(Llm(ONE), asr=asr)) as call:
        call.cue("go")
        call.mute()
        call.hear(b"\1\1")
        await call.speak("stop", 300, 600)
        await call.idle()
        call.mute(False)
        call.hear(b"\2\2")
    assert [frame for frame in frames if frame] == [b"\2\2"]
    assert (len(call.all(MicAudio)), call.voices) == (1, [(1, 1200)])


async def test_idle_prompts_are_few_and_a_yes_over_one_is_an_answer():
    llm = Llm(ONE)
    async with calling(cascade(llm, policy={"idle_ms": 5000})) as call:
        await call.speak("yes", 5500, 5800)
        await call.at(60_000)
    assert [turn.notice for turn in call.turns] == ["idle", None, "idle", "idle"]
    assert llm.asked[0][-1] == ("user", "yes")


async def test_case_28_the_line_drops_only_after_the_goodbye_whatever_the_user_says():
    async with calling(cascade(Llm(ONE), Tts(first_ms=250))) as call:
        call.cue("go")
        talker = asyncio.create_task(call.speak("bye then", 2000, 2200))
        await call.hang_up("Goodbye 2 you.")
        assert call.voices == [(1, 1200), (2, 900)]
        await talker
    assert (call.reasons(CloseCall), call.reasons(SetAside)) == (["drained"], ["closing"])


async def test_a_hang_up_has_a_deadline():
    async with calling(cascade(Llm(TEN_ITEMS), policy={"hang_up_ms": 2000})) as call:
        call.cue("go")
        await call.hang_up()
    assert (call.reasons(CloseCall), call.voices) == (["deadline"], [(1, 1800)])


@pytest.mark.parametrize(
    ("tokens", "spoken"),
    [
        (
            ['Slowly <speed ratio="1.', '5"/> now. Done.'],
            ['Slowly <speed ratio="1.5"/> now.', "Done."],
        ),
        (["That is **gre", "at** news, 2 * 3."], ["That is great news, 2 * 3."]),
        (["<thi", "nk>hidden</think>", "Said."], ["Said."]),
    ],
)
async def test_cases_29_and_31_tags_stay_whole_and_markup_is_not_spoken(tokens, spoken):
    tts = Tts()
    async with calling(cascade(Llm(tokens), tts)) as call:
        await call.cue("go").finished()
    assert tts.texts == spoken


async def test_case_30_chinese_is_spoken_from_its_first_sentence():
    tokens = [1000, "今天天气", 600, "很好。", 30, "明天", *[1000, "会下雨"] * 14]
    async with calling(cascade(Llm(tokens))) as call:
        assert (await call.cue("go").finished()).timings.first_played == 1_700_000


async def test_synthesis_overlaps_playback_but_runs_only_so_far_ahead():
    tts = Tts()
    async with calling(cascade(Llm(TEN_ITEMS), tts, {"read_ahead_ms": 2000})) as call:
        turn = call.cue("go")
        await call.at(1000)
        assert len(tts.texts) == 3
        times = (await turn.finished()).timings
    assert times.ended - times.first_played == pytest.approx(9_000_000, abs=1000)


async def test_text_with_another_requests_id_is_dropped_and_logged():
    answer = [Tagged(TWO, "someone-else"), lambda request: Tagged(ONE, request.id)]
    async with calling(cascade(Llm(answer))) as call:
        await call.cue("go").finished()
    assert (call.voices, call.reasons(Ignore)) == ([(1, 1200)], ["wrong_request_id"])


async def test_a_tts_chunk_of_odd_length_does_not_garble_the_next():
    async def tts(text):
        yield voice(int(text[-2]), 100) + b"\0"

    async with calling(cascade(Llm("Say 1. Say 2."), tts)) as call:
        await call.cue("go").finished()
    assert call.voices == [(1, 100), (2, 100)]


async def test_a_turn_may_have_more_chunks_than_requests_are_remembered():
    async with calling(cascade(Llm("Go 1. " * 300))) as call:
        assert (await call.cue("go").finished()).delivered_chunks == 300


async def test_repeating_what_the_bot_said_a_while_ago_is_no_echo():
    async with calling(cascade(Llm(TEN_ITEMS, TWO))) as call:
        call.user_said("list")
        await call.speak("Item 1 ax", 6000, 6500)
        await call.idle()
    assert call.outcomes == ["interrupted", "completed"]


async def test_a_long_history_is_whole_and_in_order():
    llm = Llm("Yes 1.")
    async with calling(cascade(llm)) as call:
        for number in range(30):
            call.user_said(f"question {number}")
            await (call.idle() if number % 3 else asyncio.sleep(0.05))
    answered = lambda number: [("assistant", "Yes 1.")] * bool(number % 3)  # noqa: E731
    assert call.said == [it for n in range(30) for it in [("user", f"question {n}"), *answered(n)]]


@pytest.mark.parametrize("opening", ["user_said", "cue"])
async def test_without_barge_in_each_request_is_about_its_own_turn(opening):
    @tool(read_only=True)
    async def look():
        await asyncio.sleep(0.5)

    llm = Llm([100, ToolCall("c", "look", "{}")], ONE, [ServiceError("service", "")], TWO, "Fine.")
    async with calling(cascade(llm, policy={"barge_in": False}, tools=[look])) as call:
        getattr(call, opening)("first")
        for at_ms, text in ((50, "second"), (300, "third")):
            await call.at(at_ms)
            call.user_said(text)
        await call.idle()
    first = ("system" if opening == "cue" else "user", "first")
    second, third = ("user", "second"), ("user", "third")
    looked, one, two = (
        [("assistant", ""), ("tool", "null")],
        ("assistant", ONE),
        ("assistant", TWO),
    )
    assert llm.asked[:2] == [[first], [first, *looked]]
    assert llm.asked[2:4] == [[first, *looked, one, second]] * 2
    assert llm.asked[4:] == [[first, second, *looked, one, two, third]]
    assert call.said == [first, second, *looked, third, one, two, ("assistant", "Fine.")]
