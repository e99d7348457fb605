"""The call as a whole: flushes, the user's controls, idleness, stalls and its end."""

import pytest

from tests.core.harness import CASCADE, GEMINI, Call
from tests.core.scenes import asked, speaking
from turn_events import (
    ClientRequest,
    Cue,
    Fault,
    Flush,
    HangUp,
    Mute,
    Played,
    Remembered,
    SessionEnded,
    SpeechChunk,
    SpeechStarted,
    Stall,
    TextChunk,
    Timer,
    TurnComplete,
    UserControl,
    UserText,
    VideoFrame,
    type_name,
)


def test_a_flush_discards_the_turn_in_flight_and_those_that_wait():
    call = asked()
    call.given(0, Cue("Go on."))
    call.at(
        100,
        Flush(),
        "turn_cut (flush) turn=1",
        "cancel_request request=1",
        "turn_settled turn=1 pending=1",
        "turn_cut (flush) turn=2",
        "turn_settled turn=2 pending=0",
        "turn_ended turn=1 outcome=flushed",
        "turn_ended turn=2 outcome=flushed",
    )


def test_a_hang_up_waits_until_all_has_been_heard():
    call = speaking()
    call.at(100, HangUp())
    call.at(200, SpeechStarted(), "ignore (closing)")
    call.at(300, Cue("Go on."), "turn_opened", "turn_cut (closing)", "turn_settled", "turn_ended")
    call.at(1000, Played(1, 48_000), "turn_ended outcome=completed", "close_call (drained)")


def test_a_hang_up_does_not_wait_for_ever():
    call = speaking(hang_up_ms=500)
    call.at(100, HangUp())
    call.at(600, Timer("closing"), "clear_speaker", "turn_cut (deadline)", "close_call (deadline)")


def test_leaving_the_session_ends_a_turn_without_waiting_for_the_speaker():
    call = speaking()
    ended = ("clear_speaker", "turn_cut (session_ended)", "turn_ended outcome=interrupted")
    call.at(100, SessionEnded("closed"), *ended)


def test_a_silent_user_is_prompted_idle_prompts_times():
    call = Call(CASCADE, idle_ms=5000)
    call.at(5000, Timer("idle"), "notify (idle) notice=idle")
    call.at(10_000, Timer("idle"), "notify (idle)")
    call.nothing_until(60_000)


def test_a_muted_user_is_not_prompted():
    call = Call(CASCADE, idle_ms=5000)
    call.given(0, Mute(True))
    call.at(20_000, Mute(False))
    call.at(25_000, Timer("idle"), "notify (idle)")


def test_asking_for_a_person_stops_the_bot():
    call = speaking()
    stopped = ("clear_speaker", "turn_cut (user_control)")
    call.at(100, UserControl("person"), *stopped, "notify route=person")


def test_deleting_the_history_takes_a_new_connection():
    call = Call(GEMINI)
    call.at(100, UserControl("delete_history"), "reconnect (user_control)")


@pytest.mark.parametrize(
    "event",
    [
        UserControl("report", 1),
        VideoFrame(900, "image/png"),
        ClientRequest("a"),
        Remembered("user"),
    ],
    ids=type_name,
)
def test_some_inputs_are_only_recorded(event):
    speaking().at(100, event)


def test_after_the_text_route_replies_are_not_spoken():
    call = Call(CASCADE, on_service="text")
    call.at(0, Fault("asr", "500", "service"), "notify route=text")
    call.given(100, Cue("Hello."), TextChunk("Good day.", 1))
    call.at(100, SpeechChunk("Good day.", 1), "queue_speech")
    call.at(200, TurnComplete(1), "note", "turn_settled", "turn_ended voiced=False heard_chars=9")


def test_a_stalled_loop_puts_off_a_deadline_that_takes_silence_as_evidence():
    call = Call(CASCADE)
    call.given(0, UserText("A table"))
    call.at(500, Stall(late_us=300_000))
    call.at(900, Timer("endpoint"), "user_committed", "turn_opened", "send_request")
