"""Which waiting turn goes next, and when."""

import pytest

from tests.core.harness import CASCADE, GEMINI, WITH_FALLBACKS, Call
from tests.core.scenes import asked, speaking
from turn_events import (
    Admitted,
    Cue,
    Played,
    RequestFailed,
    Say,
    Timer,
    TurnComplete,
    UserText,
)


def test_a_cue_goes_at_once_if_nothing_is_in_its_way():
    call = Call(CASCADE)
    call.at(0, Cue("Hello."), "turn_opened (cue) pending=1", "send_request (ready) request=1")


def test_a_cue_waits_until_the_turn_before_it_has_been_heard():
    call = speaking()
    call.at(100, Cue("Go on."), "turn_opened turn=2", "turn_waits (earlier_turn)")
    call.at(1000, Played(1, 48_000), "turn_ended turn=1", "send_request (ready) turn=2")


def test_cues_go_in_the_order_in_which_they_came():
    call = asked(retries=0)
    call.given(0, Cue("Second."), Cue("Third."), Cue("Fourth."))
    for turn in (1, 2, 3):
        over = ("note", "turn_settled", f"turn_ended turn={turn}", f"send_request turn={turn + 1}")
        call.at(100 * turn, TurnComplete(turn), *over)


def test_the_answer_to_the_user_goes_before_a_cue_that_waited():
    call = Call(CASCADE)
    call.at(0, UserText("A table"), "user_joined")
    call.at(100, Cue("Hello."), "turn_opened turn=1", "turn_waits (user_has_floor)")
    call.at(
        500,
        Timer("endpoint"),
        "user_committed",
        "turn_opened turn=2",
        "send_request turn=2",
        "turn_waits (earlier_turn) turn=1",
    )


def test_a_notice_does_not_wait_and_is_not_said_twice():
    call = asked()
    notice = Say(("One moment.",), notice="waiting")
    call.at(100, notice, "turn_opened (notice) turn=2", "synthesize turn=2")
    call.at(200, notice, "ignore (repeated)")


def test_a_turn_past_max_turns_fails():
    call = asked(max_turns=1)
    refused = ("turn_cut (overflow)", "turn_settled pending=1", "turn_ended outcome=failed")
    call.at(100, Cue("Go on."), "turn_opened turn=2", *refused)


def test_a_cue_that_another_client_sent_does_not_wait():
    call = asked(GEMINI)
    call.at(100, Cue("Go on.", sent=True), "turn_opened", "send_request (already_sent)")


def test_an_llm_that_the_gate_blocks_is_passed_over():
    call = Call(WITH_FALLBACKS)
    call.at(0, Admitted("BLOCKED"))
    call.at(100, Cue("Hello."), "turn_opened", "send_request service=1")


def test_an_llm_that_the_gate_has_since_blocked_is_not_retried():
    call = Call(WITH_FALLBACKS)
    call.given(0, Cue("Hello."), Admitted("BLOCKED"))
    call.at(100, RequestFailed("service", "500", 1), "send_request (fallback) service=1")


def test_a_turn_fails_if_the_gate_blocks_every_llm():
    call = Call(CASCADE)
    call.at(0, Admitted("BLOCKED"))
    failed = ("notify (not_admitted) notice=trouble", "turn_settled", "turn_ended outcome=failed")
    call.at(100, Cue("Hello."), "turn_opened", *failed)


@pytest.mark.parametrize(("waiting_mode", "notice"), [(False, "text"), (True, "waiting")])
def test_the_user_is_told_of_an_llm_that_is_too_slow_for_speech(waiting_mode, notice):
    call = Call(CASCADE, waiting_mode=waiting_mode)
    call.at(0, Admitted("TEXT_ONLY"))
    call.at(100, Cue("Hello."), "turn_opened", f"notify notice={notice}", "send_request")
