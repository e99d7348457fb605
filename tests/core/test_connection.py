"""The connection to a realtime provider: losing it, and changing it."""

from tests.core.harness import GEMINI, OPENAI, Call
from tests.core.scenes import asked, streaming
from turn_events import (
    Connected,
    Cue,
    Disconnected,
    GoAway,
    MicAudio,
    Played,
    SpeechStarted,
    Timer,
)

DROPPED = Disconnected("connection", "1006", retrying=True)


def test_a_cue_waits_for_the_next_connection():
    call = Call(OPENAI)
    call.at(0, DROPPED)
    call.at(100, Cue("Hello."), "turn_opened", "turn_waits (not_connected)")
    call.at(500, Connected(), "send_request (ready)")


def test_a_request_in_flight_is_reported_lost_and_not_sent_again():
    call = asked(GEMINI)
    call.at(100, DROPPED, "notify (disconnected)", "turn_settled", "turn_ended outcome=failed")
    call.at(500, Connected())
    call.nothing_until(60_000)


def test_audio_that_has_come_still_plays():
    call = streaming()
    call.at(100, DROPPED, "notify", "turn_settled (disconnected)")
    call.at(1000, Played(1, 48_000), "truncate", "turn_ended played_bytes=48000")


def test_the_user_is_told_if_their_speech_was_lost():
    call = Call(OPENAI)
    call.at(0, SpeechStarted())
    call.at(100, DROPPED, "notify (disconnected) notice=trouble")


def test_cues_fail_once_the_connection_is_given_up():
    call = Call(OPENAI)
    call.at(0, Disconnected("auth", "401"), "notify route=person")
    call.at(
        100, Cue("Hello."), "turn_opened", "notify", "turn_settled", "turn_ended outcome=failed"
    )


def test_a_warning_changes_an_idle_connection_at_once():
    call = Call(GEMINI)
    call.at(20_000, GoAway(10_000), "reconnect (go_away)")


def test_a_new_connection_is_kept_for_ten_seconds_despite_a_warning():
    call = Call(GEMINI)
    call.at(100, GoAway(30_000))
    call.at(10_000, Timer("go_away"), "reconnect (go_away)")


def test_a_warning_waits_for_the_microphone_to_be_quiet():
    call = Call(OPENAI)
    call.at(20_000, MicAudio(3200, 16_000, loud=True))
    call.at(20_100, GoAway(10_000))
    call.at(21_000, Timer("go_away"), "reconnect (go_away)")


def test_a_warning_waits_for_a_reply_until_two_seconds_are_left():
    call = Call(GEMINI)
    call.given(20_000, Cue("Hello."))
    call.at(20_000, GoAway(5000))
    lost = ("notify", "turn_settled (disconnected)", "reconnect (deadline)", "turn_ended")
    call.at(23_000, Timer("go_away"), *lost)
