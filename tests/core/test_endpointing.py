"""The one wait that ends the user's turn, and the reply that is begun during it."""

import pytest

from orchestrator.core.endpointing import fused, wait_ms
from tests.core.harness import CASCADE, Call, audio
from turn_events import (
    Cue,
    SpeechChunk,
    SpeechEnded,
    SpeechStarted,
    Timer,
    ToolCall,
    TurnEstimate,
    UserText,
)

COMMITTED = "user_committed (endpoint)", "turn_opened", "send_request"
DRAFTED = "turn_opened (speculation)", "send_request"


def paused(finished, *, speculate=False):
    """The last sound is at 1000 ms. The detector says so at 1100, and the final comes at 1150."""
    call = Call(CASCADE, endpoint_ms=1200, speculate=speculate)
    call.given(0, SpeechStarted())
    call.given(1100, SpeechEnded(ago_ms=100))
    call.given(1150, UserText("A table", finished=finished))
    return call


@pytest.mark.parametrize(
    ("finished", "ms"), [(None, 1200), (0.5, 1200), (1, 200), (0.75, 700), (0.25, 1850), (0, 2500)]
)
def test_the_wait_is_graded_and_counts_from_the_last_sound(finished, ms):
    paused(finished).at(1000 + ms, Timer("endpoint"), *COMMITTED)


def test_the_sound_and_the_words_are_weighed_together():
    call = paused(0.75)
    call.at(1200, TurnEstimate(0.25))
    call.at(2200, Timer("endpoint"), *COMMITTED)


def test_certainty_on_one_side_does_not_silence_the_other():
    assert fused(1, 0) == pytest.approx(0.5)


def test_an_estimate_is_void_once_the_user_goes_on():
    call = paused(None)
    call.given(1200, TurnEstimate(0.0), SpeechStarted())
    call.given(2000, SpeechEnded(), UserText("for two"))
    call.at(3200, Timer("endpoint"), *COMMITTED)


def test_a_user_who_pauses_for_long_is_given_longer():
    call = paused(0.25)
    call.given(2500, SpeechStarted())
    call.given(3000, SpeechEnded(), UserText("for two", finished=0.5))
    call.at(4700, Timer("endpoint"), *COMMITTED)


def test_patience_leaves_a_sure_end_short_and_a_plain_timer_plain():
    assert [wait_ms(1200, it, longest_pause_ms=9000) for it in (1, None, 0)] == [200, 1200, 2500]


def test_a_reply_is_made_during_the_wait_and_heard_after_it():
    call = paused(0.5, speculate=True)
    call.at(1200, Timer("speculation"), *DRAFTED)
    call.at(1500, SpeechChunk("For when?", 1), "queue_speech", "synthesize")
    call.at(1600, audio(500, 2), "queue_audio")
    call.at(2200, Timer("endpoint"), "user_committed (endpoint)", "start_playback")


def test_a_reply_made_ahead_runs_no_tool_and_is_not_made_again_for_the_same_words():
    call = paused(0.5, speculate=True)
    call.given(1500, ToolCall("a", "look", "{}", 1))
    call.at(2200, Timer("endpoint"), *COMMITTED)


def test_only_three_replies_are_made_ahead_of_one_turn():
    call = Call(CASCADE, endpoint_ms=1000, speculate=True)
    call.at(0, UserText("one"), "user_joined", *DRAFTED)
    dropped = "turn_cut (superseded)", "cancel_request", "turn_settled", "user_joined", "turn_ended"
    call.at(500, UserText("two"), *dropped, *DRAFTED)
    call.at(1000, UserText("three"), *dropped, *DRAFTED)
    call.at(1500, UserText("four"), *dropped)
    call.at(2500, Timer("endpoint"), *COMMITTED)


def test_a_sound_with_dips_and_no_words_is_ended_as_an_unbroken_one_is():
    call = Call(CASCADE)
    call.given(0, SpeechStarted(), Cue("Greet them."))
    for ms in range(500, 3000, 500):
        call.given(ms - 100, SpeechEnded())
        call.at(ms, SpeechStarted())
    call.at(3000, Timer("noise"), "finalize_speech (noise)")
