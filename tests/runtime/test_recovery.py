"""Deadlines, retries, fallbacks and routes: a user's turn is answered or fails audibly."""

import pytest

from orchestrator import Bot, ServiceError
from orchestrator.testing.speaker import TapeSpeaker
from orchestrator.text.language import language_of
from tests.runtime.harness import Llm, Tts, calling, cascade
from turn_events import (
    CloseCall,
    Fault,
    Notify,
    QueueSpeech,
    RequestFailed,
    SendRequest,
    SpeechStarted,
    UserText,
)

ONE = "Reply 1 comes here."
TWO = "Reply 2 comes here."
DOWN = [ServiceError("connection", "refused")]
EN = language_of("en").messages


async def no_audio(text):
    return
    yield


def spoken(call):
    return [turn.heard_text for turn in call.turns if turn.heard_text]


async def test_a_late_reply_follows_a_waiting_message():
    async with calling(cascade(Llm([3500, ONE]), language="ja")) as call:
        call.user_said("質問です")
        await call.idle()
    assert call.said[1:] == [("assistant", "少々お待ちください。"), ("assistant", ONE)]


async def test_a_waiting_message_is_not_spoken_after_the_reply():
    async def tts(text):
        async for pcm in Tts(first_ms=100 if "1" in text else 900)(text):
            yield pcm

    async with calling(cascade(Llm([3100, ONE]), tts)) as call:
        call.user_said("question")
        await call.idle()
    assert call.voices == [(1, 1200)]


async def test_an_answer_after_its_deadline_is_never_spoken():
    async with calling(cascade(Llm([8500, ONE], stubborn=True))) as call:
        call.user_said("question")
        await call.at(20_000)
    assert call.turns[0].outcome == "timed_out"
    assert spoken(call) == [EN["waiting"], EN["waiting"], EN["timeout"]]


@pytest.mark.parametrize(
    ("purpose", "outcome"),
    [("chat", "timed_out"), ("search", "completed"), ("action", "completed")],
)
async def test_the_deadline_depends_on_the_purpose(purpose, outcome):
    async with calling(cascade(Llm([12_000, ONE]))) as call:
        assert (await call.cue("go", purpose).finished()).outcome == outcome


async def test_retries_are_few_then_the_fallback_answers():
    main = Llm(["Half a sen", *DOWN])
    async with calling(cascade(main, fallback_llm=Llm(TWO))) as call:
        turn = await call.cue("go").finished()
    assert call.reasons(SendRequest) == ["ready", "retry", "fallback"]
    assert (turn.text, call.voices) == (TWO, [(2, 1200)])


async def test_a_reply_that_keeps_breaking_repeats_nothing_and_its_notice_comes_last():
    llm = Llm([ONE, " And", 10, *DOWN])
    async with calling(cascade(llm)) as call:
        call.user_said("question")
        await call.idle()
    assert (len(llm.requests), call.turns[0].outcome) == (2, "failed")
    assert [text for _, text in call.said[1:]] == [ONE, EN["trouble"]]
    assert call.history[1].cut


@pytest.mark.parametrize(
    ("answer", "notice", "route"),
    [
        (DOWN, "trouble", "retry"),
        ([ServiceError("auth", "401")], "person", "person"),
        ([ServiceError("malformed", "not JSON")], "rephrase", "retry"),
        ([], "rephrase", "retry"),
        (["..."], "rephrase", "retry"),
        ([4.5], "trouble", "retry"),
    ],
)
async def test_each_failure_has_a_fixed_notice_and_a_route(answer, notice, route):
    async with calling(cascade(Llm(answer))) as call:
        call.user_said("question")
        await call.idle()
    assert [(it.notice, it.route) for it in call.all(Notify)] == [(notice, route)]
    assert spoken(call) == [EN[notice]]


async def test_the_text_of_a_services_own_exception_stays_out_of_the_log():
    async with calling(cascade(Llm([RuntimeError("key=sk-secret")]))) as call:
        await call.cue("go").finished()
    assert {failed.detail for failed in call.all(RequestFailed)} == {"the LLM raised RuntimeError"}


async def test_case_8_a_reply_whose_audio_never_comes_fails_over():
    bot = cascade(Llm(ONE), Tts(first_ms=10**7), fallback_tts=Tts())
    async with calling(bot) as call:
        turn = await call.cue("go").finished()
    assert (turn.outcome, turn.timings.first_played) == ("completed", 6_200_001)


async def test_case_8_a_speaker_that_makes_no_progress_fails_the_turn():
    class Stuck(TapeSpeaker):
        def position(self):
            return 0

    async with calling(cascade(Llm(ONE)), Stuck()) as call:
        turn = await call.cue("go").finished()
    assert (turn.outcome, turn.reason, turn.heard_text) == ("failed", "speaker_stalled", "")


async def test_case_9_a_tts_that_returns_nothing_is_a_failure_and_the_call_goes_on():
    llm = Llm(ONE)
    async with calling(cascade(llm, no_audio)) as call:
        assert (await call.say("Welcome.").finished()).outcome == "failed"
        await call.speak("hello", 3000, 3500)
        await call.idle()
    assert llm.asked == [[("user", "hello")]]
    assert [notice.failure for notice in call.all(Notify)] == ["no_audio"] * 2


async def test_the_text_route_goes_on_without_a_voice():
    async with calling(cascade(Llm(ONE, TWO), no_audio, {"on_no_audio": "text"})) as call:
        await call.cue("go").finished()
        second = await call.cue("again").finished()
    assert (second.outcome, second.voiced, second.text) == ("completed", False, TWO)
    assert call.all(QueueSpeech)[-1].turn == second.id


async def test_messages_can_be_replaced_or_silenced():
    bot = cascade(Llm([3500, *DOWN]), messages={"waiting": "", "trouble": "Oops."})
    async with calling(bot) as call:
        call.user_said("question")
        await call.idle()
    assert spoken(call) == ["Oops."]


async def test_an_asr_that_fails_is_reported_and_restarted():
    starts = []

    async def asr(microphone):
        starts.append(microphone.rate)
        if len(starts) == 1:
            raise ServiceError("connection", "the ASR hung up")
        async for _ in microphone:
            yield UserText("hello", end_of_turn=True)

    async with calling(Bot(asr=asr, llm=Llm(ONE))) as call:
        await call.at(1000)
        call.hear(bytes(640))
        await call.at(2000)
    assert [fault.detail for fault in call.all(Fault)] == ["the ASR hung up"]
    assert call.said == [("user", "hello"), ("assistant", ONE)]


@pytest.mark.parametrize(
    ("failure", "starts", "notice", "closed_s"),
    [("connection", 12, "trouble", 36), ("auth", 1, "person", 33)],
)
async def test_an_asr_that_stays_down_is_announced_once_and_then_ends_the_call(
    failure, starts, notice, closed_s
):
    async def asr(microphone):
        yield SpeechStarted()
        raise ServiceError(failure, "down")

    async with calling(cascade(Llm(ONE), asr=asr)) as call:
        await call.at(60_000)
    assert len(call.all(Fault)) == starts
    assert [it.notice for it in call.all(Notify)] == [notice]
    assert spoken(call) == [EN[notice], EN["goodbye"]]
    assert [it.t // 10**6 for it in call.all(CloseCall)] == [closed_s]


async def test_a_final_failure_goes_to_the_fallback_without_a_retry():
    main = Llm([ServiceError("connection", "it may have acted", final=True)])
    async with calling(cascade(main, fallback_llm=Llm(TWO))) as call:
        await call.cue("go").finished()
    assert call.reasons(SendRequest) == ["ready", "fallback"]


def limited(ms):
    return ServiceError("service", "HTTP 429", retry_after_ms=ms)


async def test_a_retry_waits_as_long_as_the_service_asked():
    async with calling(cascade(Llm([limited(1500)], ONE))) as call:
        call.user_said("question")
        await call.idle()
    assert (spoken(call), call.turns[0].timings.first_text // 1000) == ([ONE], 1600)


async def test_a_long_rate_limit_sends_every_call_to_the_fallback_until_it_is_over():
    main, fallback = Llm([limited(20_000)], "Main 2."), Llm(ONE)
    bot, answers = cascade(main, fallback_llm=fallback), []
    for _ in range(3):
        async with calling(bot) as call:
            call.user_said("question")
            await call.at(12_000)
        answers += [(*spoken(call), call.turns[0].timings.first_text // 1000)]
    assert (answers, len(main.requests)) == ([(ONE, 100), (ONE, 100), ("Main 2.", 100)], 3)
    assert main.requests[1].session == "probe"
