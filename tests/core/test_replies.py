"""Requests whose output has ids: an LLM's, or OpenAI Realtime's."""

import pytest

from tests.core.harness import CASCADE, OPENAI, WITH_FALLBACKS, Call, audio
from tests.core.scenes import asked, streaming
from turn_events import (
    Cue,
    Interrupt,
    Miscorrelated,
    Played,
    ReplyStarted,
    RequestFailed,
    SpeechChunk,
    TextChunk,
    Thinking,
    Timer,
    TurnComplete,
    UserText,
)


def test_output_goes_by_its_request():
    call = asked()
    call.at(100, Thinking(1), "note (thinking) turn=1")
    call.at(200, TextChunk("Good", 1), "pass_text (request_matches) turn=1")
    call.at(300, TextChunk("Bad", 9), "ignore (wrong_request_id)")
    call.at(400, Miscorrelated("other", 1), "ignore (wrong_request_id) turn=1")


def test_a_cut_turns_late_output_never_reaches_the_next_turn():
    call = asked(OPENAI)
    call.given(100, Interrupt(), Cue("Go on."))
    call.at(200, audio(500, request=1), "drop_audio (interrupt) turn=1")
    call.at(300, TurnComplete(1), "ignore (interrupt) turn=1")
    call.at(400, audio(500, request=2), "queue_audio turn=2", "start_playback turn=2")


def test_the_providers_history_is_cut_to_what_was_heard():
    call = streaming()
    call.at(300, Interrupt(), "clear_speaker", "turn_cut", "cancel_request", "turn_settled")
    call.at(300, Played(1, 14_400, cleared=True), "truncate request=1 bytes=14400", "turn_ended")


def test_a_failed_request_is_retried_and_then_goes_to_the_fallback():
    call = asked(WITH_FALLBACKS)
    call.at(100, RequestFailed("service", "500", 1), "send_request (retry) service=0")
    call.at(200, RequestFailed("service", "500", 2), "send_request (fallback) service=1")
    call.at(300, TextChunk("Late", 1), "ignore (old_request)")


@pytest.mark.parametrize(
    ("failure", "notice"), [("auth", "person"), ("malformed", "rephrase"), ("vetoed", "refused")]
)
def test_some_failures_are_not_worth_a_retry(failure, notice):
    call = asked()
    failed = (f"notify notice={notice}", "turn_settled", "turn_ended outcome=failed")
    call.at(100, RequestFailed(failure, "no", 1), *failed)


def test_a_reply_that_has_begun_to_speak_is_not_asked_for_again():
    call = streaming()
    call.at(100, RequestFailed("service", "500", 1), "notify notice=trouble", "turn_settled")


@pytest.mark.parametrize(
    ("purpose", "ms"), [("chat", 8000), ("search", 15_000), ("action", 20_000)]
)
def test_the_deadline_of_a_reply_depends_on_its_purpose(purpose, ms):
    call = Call(CASCADE)
    call.given(0, Cue("Hello.", purpose))
    given_up = ("notify notice=timeout", "turn_settled (deadline)", "turn_ended outcome=timed_out")
    call.at(ms, Timer("no_output"), "cancel_request", *given_up)


def test_a_reply_that_stalls_is_given_up():
    call = streaming(stalled_ms=500)
    call.at(500, Timer("no_turn_complete"), "cancel_request", "notify", "turn_settled (deadline)")


@pytest.mark.parametrize("trickle", [lambda: Thinking(request=1), lambda: TextChunk(" ", 1)])
def test_output_with_nothing_to_say_extends_a_reply_only_up_to_action_ms(trickle):
    call = asked(stalled_ms=1000, action_ms=2500)
    call.given(0, TextChunk("Let me see.", 1), SpeechChunk("Let me see.", 1))
    for ms in (800, 1600, 2400):
        call.given(ms, trickle())
    call.at(2500, Timer("no_turn_complete"), "cancel_request request=1", "notify")


def test_a_user_who_has_heard_nothing_is_asked_to_wait_again_and_again():
    call = Call(CASCADE)
    call.given(0, UserText("A table", end_of_turn=True))
    call.at(3000, Timer("late_reply"), "notify (late_reply) notice=waiting")
    call.at(6000, Timer("late_reply"), "notify (late_reply) notice=waiting")


def test_an_empty_answer_is_asked_for_again_before_the_user_is_asked_to_rephrase():
    call = Call(CASCADE)
    call.given(0, UserText("A table", end_of_turn=True))
    call.at(100, TurnComplete(1), "note", "send_request (retry) request=2")
    silent = ("notify notice=rephrase", "turn_settled", "turn_ended outcome=silent")
    call.at(200, TurnComplete(2), "note", *silent)


def test_a_retry_keeps_the_deadline_of_the_first_request():
    call = asked(chat_ms=2000)
    call.at(1500, RequestFailed("service", "500", 1), "send_request (retry)")
    call.at(2000, Timer("no_output"), "cancel_request", "notify", "turn_settled", "turn_ended")


def test_a_reply_that_nobody_asked_for_opens_a_turn():
    call = Call(OPENAI)
    call.at(0, ReplyStarted(-1), "turn_opened (provider_started)", "note turn=1")
    call.at(100, audio(500, request=-1), "queue_audio turn=1", "start_playback")
