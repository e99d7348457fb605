"""Tool calls, and the consent that an action needs."""

import pytest
from msgspec.structs import replace

from tests.core.harness import CASCADE, OPENAI, Call, audio
from tests.core.scenes import asked
from turn_events import (
    ActionControl,
    ActionRestored,
    Claimed,
    Consent,
    Cue,
    Interrupt,
    MicAudio,
    Played,
    Say,
    SpeechEnded,
    SpeechStarted,
    Timer,
    ToolCall,
    ToolResult,
    TurnComplete,
    UserText,
)

LOOK = ToolCall("a", "look", "{}", request=1)
BOOK = ToolCall("a", "book", "{}", request=1, binding=1, read_back="Book it?")


def reading_back(**policy):
    """Action 1 is proposed. From 0 ms, turn 2 plays its read-back of 1000 ms."""
    call = asked(**policy)
    call.given(0, BOOK, Say(("Book it?",), action=1), TurnComplete(1))
    call.given(0, audio(1000, request=2), TurnComplete(2))
    return call


def answered():
    """The read-back was heard. At 1500 ms the user's answer is being judged, and turn 3 waits."""
    call = reading_back()
    call.at(1000, Played(2, 48_000), "turn_ended outcome=completed")
    judged = ("turn_opened turn=3", "judge_answer action=1", "turn_waits (action_pending)")
    call.given(1100, SpeechStarted())
    call.at(1500, UserText("...", end_of_turn=True), "user_joined", "user_committed", *judged)
    return call


def confirmed():
    """At 1000 ms the application confirmed action 1, whose intent is being stored."""
    call = reading_back()
    call.given(1000, Played(2, 48_000))
    call.at(1000, ActionControl(1, "confirm"), "action_changed (app) state=confirmed")
    return call


def test_a_result_goes_to_the_model_in_a_new_round():
    call = asked()
    call.at(100, LOOK, "run_tool (tool_call) call=a")
    call.at(100, TurnComplete(1), "note")
    call.at(200, ToolResult("a", "1"), "answer_tool (tool_result)", "send_request (tool_round)")


def test_a_repeated_call_runs_once():
    call = asked()
    call.at(100, LOOK, "run_tool")
    call.at(200, LOOK, "ignore (repeated)")


@pytest.mark.parametrize(
    ("tool_call", "reason"),
    [(replace(LOOK, name="x"), "unknown_tool"), (replace(LOOK, problem="no"), "bad_arguments")],
)
def test_a_call_that_cannot_run_is_answered(tool_call, reason):
    asked().at(100, tool_call, f"answer_tool ({reason}) silent=False")


def test_a_cut_turns_call_does_not_run():
    call = asked()
    call.given(50, Interrupt())
    call.at(100, LOOK, "answer_tool (turn_cancelled) silent")


def test_a_result_that_is_too_late_is_ignored():
    call = asked()
    call.given(0, LOOK, TurnComplete(1))
    call.at(30_000, Timer("tool_timeout"), "answer_tool (tool_timeout)", "send_request")
    call.at(30_100, ToolResult("a", "1"), "ignore (not_pending)")


def test_a_call_past_tool_rounds_is_refused_and_only_endless_ones_fail_the_turn():
    call = asked(tool_rounds=0)
    for request in (1, 2, 3):
        refused = "answer_tool (too_many_rounds) silent=False"
        call.at(100, ToolCall("a", "look", "{}", request), refused)
        call.at(100, TurnComplete(request), "note", "send_request (tool_round)")
    failed = ("cancel_request", "notify", "turn_settled", "turn_ended outcome=failed")
    call.at(100, ToolCall("a", "look", "{}", 4), "answer_tool (too_many_rounds) silent", *failed)


def test_an_action_is_read_back_and_not_run():
    call = asked()
    proposed = "action_changed state=proposed"
    call.at(100, BOOK, proposed, "answer_tool (needs_confirmation) silent", "read_back action=1")
    call.at(200, replace(BOOK, call="b", binding=2), "answer_tool (one_at_a_time)")


def test_with_no_tts_the_model_reads_the_action_back():
    asked(OPENAI).at(100, BOOK, "action_changed state=proposed", "answer_tool (read_it_back)")


def test_a_yes_stands_after_confirm_ms_and_the_action_runs_once_its_intent_is_stored():
    call = answered()
    call.at(1500, Consent(1, "yes"))
    call.at(2400, Timer("user_said_yes"), "action_changed (user_said_yes) state=confirmed")
    call.at(2410, Claimed(1, "ours"), "action_changed state=running", "run_tool action=1")
    call.at(2500, ToolResult("a", "1"), "action_changed state=executed", "send_request turn=3")
    call.at(2600, replace(BOOK, call="b", request=3), "answer_tool (already_done)")


def test_a_no_declines_the_action():
    declined = "action_changed (user_said_no) state=declined"
    answered().at(1500, Consent(1, "no"), declined, "send_request turn=3")


def test_any_other_answer_leaves_the_action_proposed():
    call = answered()
    call.at(1500, Consent(1, "other"), "send_request turn=3")
    call.nothing_until(4000)


def spoken_over():
    """The read-back was paused half-way, and at 800 ms the words over it are being judged."""
    call = reading_back()
    call.given(500, SpeechStarted(), Played(2, 24_000, cleared=True))
    judged = ("turn_opened turn=3", "judge_answer", "turn_waits")
    call.at(800, UserText("...", end_of_turn=True), "user_joined", "user_committed", *judged)
    return call


def test_a_yes_over_the_read_back_lets_it_finish_and_gets_the_short_question():
    call = spoken_over()
    dropped = ("turn_cut (superseded) turn=3", "turn_settled", "turn_ended")
    call.at(800, Consent(1, "yes"), *dropped, "start_playback (resumed) turn=2")
    call.at(1300, Played(2, 48_000), "turn_ended outcome=completed", "read_back short=go_ahead")


def test_a_correction_over_the_read_back_cuts_it_and_goes_to_the_model():
    cut = ("turn_cut (barge_in) turn=2", "turn_ended")
    spoken_over().at(800, Consent(1, "other"), *cut, "send_request turn=3")


def test_a_nod_as_the_read_back_is_being_prepared_is_set_aside():
    call = asked()
    call.given(0, BOOK, Say(("Book it?",), action=1), TurnComplete(1))
    call.at(100, UserText("Yeah.", verdict="backchannel"), "set_aside (backchannel)")


def test_a_proposal_expires():
    call = reading_back(action_expiry_ms=5000)
    call.given(1000, Played(2, 48_000))
    call.at(5000, Timer("deadline"), "action_changed state=expired")
    call.at(5100, ActionControl(1, "confirm"), "ignore (not_pending)")


@pytest.mark.parametrize(
    ("claim", "change", "told"),
    [
        ("stopped", "(operator) state=cancelled", ()),
        ("taken", "(claimed_before) state=unknown", ("turn_opened (tool_outcome)", "send_request")),
        ("failed", "(not_recorded) state=failed", ("turn_opened (tool_outcome)", "send_request")),
    ],
)
def test_an_action_whose_claim_is_refused_does_not_run(claim, change, told):
    confirmed().at(1010, Claimed(1, claim), f"action_changed {change}", *told)


def test_an_action_that_was_running_in_an_earlier_session_never_runs_again():
    call = Call(CASCADE)
    call.at(0, ActionRestored("key", BOOK, "running"), "action_changed (restored) state=unknown")
    call.given(0, Cue("Go on."))
    call.at(100, BOOK, "answer_tool (already_done)")


def test_a_stalled_microphone_does_not_make_an_early_yes_seem_late():
    call = reading_back()
    call.given(1000, Played(2, 48_000))
    call.given(1050, MicAudio(4800, 16_000, loud=True), SpeechStarted())  # It began at 900 ms.
    call.given(2000, SpeechEnded(), UserText("Yes", end_of_turn=True, audio_ms=0))
    dropped = ("turn_cut (superseded) turn=3", "turn_settled")
    call.at(2000, Consent(1, "yes"), *dropped, "read_back (unsure_yes)", "turn_ended")
