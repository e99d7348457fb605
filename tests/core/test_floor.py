"""The user's turns: when one ends, and when speech stops the bot."""

import pytest

from tests.core.harness import CASCADE, OPENAI, Call
from tests.core.scenes import speaking
from turn_events import (
    MicAudio,
    Mute,
    Played,
    SpeechEnded,
    SpeechStarted,
    Timer,
    UserText,
)

ANSWERED = ("turn_opened (user_turn)", "send_request (ready)")


def test_silence_after_speech_ends_the_turn():
    call = Call(CASCADE)
    call.at(0, SpeechStarted())
    call.at(1000, SpeechEnded())
    call.at(1200, UserText("A table"), "user_joined (words) user_turn=1")
    call.at(1500, Timer("endpoint"), "user_committed (endpoint) user_turn=1", *ANSWERED)


def test_with_no_voice_detector_silence_counts_from_the_last_final():
    call = Call(CASCADE, endpoint_ms=300)
    call.at(0, UserText("A table"), "user_joined user_turn=1")
    call.at(200, UserText("for two"), "user_joined user_turn=1")
    call.at(500, Timer("endpoint"), "user_committed (endpoint)", *ANSWERED)


def test_a_final_that_comes_after_the_endpoint_ends_the_turn_at_once():
    call = Call(CASCADE)
    call.at(0, SpeechStarted())
    call.at(1000, SpeechEnded())
    call.at(1800, UserText("A table"), "user_joined", "user_committed (endpoint)", *ANSWERED)


def test_the_asr_may_end_the_turn():
    call = Call(CASCADE)
    final = UserText("A table", end_of_turn=True)
    call.at(0, final, "user_joined", "user_committed (end_of_turn)", *ANSWERED)


def test_the_last_partial_stands_in_for_a_final_that_never_comes():
    call = Call(CASCADE)
    call.at(0, UserText("A table", final=False))
    call.at(2000, Timer("last_partial"), "user_joined (last_partial)", "user_committed", *ANSWERED)


def test_a_provider_that_has_the_audio_is_asked_without_a_transcript():
    call = Call(OPENAI)
    call.at(0, SpeechStarted())
    call.at(1000, SpeechEnded(), "user_committed (end_of_turn)", *ANSWERED)
    call.at(1300, UserText("A table"), "user_joined (late_final) user_turn=1")


def test_more_words_amend_a_turn_whose_reply_is_unheard():
    call = Call(CASCADE)
    call.at(0, UserText("A table"), "user_joined user_turn=1")
    call.at(500, Timer("endpoint"), "user_committed", *ANSWERED)
    call.at(
        700,
        UserText("for two"),
        "turn_cut (superseded) turn=1",
        "cancel_request request=1",
        "turn_settled",
        "user_joined user_turn=1",
        "turn_ended outcome=interrupted",
    )


def test_a_speculative_reply_is_kept_if_the_user_had_finished():
    call = Call(CASCADE, speculate=True)
    call.at(0, UserText("A table"), "user_joined", "turn_opened (speculation)", "send_request")
    call.at(500, Timer("endpoint"), "user_committed (endpoint)")


def test_sound_pauses_the_bot_and_words_cut_it():
    call = speaking()
    call.at(200, SpeechStarted(), "clear_speaker (user_speech)")
    call.at(200, Played(1, 9600, cleared=True))
    call.at(
        500,
        UserText("Wait", final=False),
        "turn_cut (barge_in)",
        "turn_ended outcome=interrupted played_bytes=9600 unplayed_bytes=38400",
    )


@pytest.mark.parametrize("verdict", ["backchannel", "echo"])
def test_the_bot_plays_on_after_speech_that_is_no_interruption(verdict):
    call = speaking()
    call.given(200, SpeechStarted(), Played(1, 9600, cleared=True))
    call.at(400, SpeechEnded())
    said = UserText("Good", verdict=verdict)
    call.at(500, said, f"set_aside ({verdict})", "start_playback (resumed) offset=9600")


def test_the_bot_plays_on_after_a_sound_with_no_words():
    call = speaking()
    call.given(200, SpeechStarted(), Played(1, 9600, cleared=True))
    call.at(400, SpeechEnded())
    call.at(2400, Timer("no_words"), "set_aside (no_words)", "start_playback (resumed)")


def test_without_barge_in_the_user_stops_nothing():
    call = speaking(barge_in=False)
    call.at(200, SpeechStarted())
    call.at(500, UserText("Wait"), "user_joined")


def test_muted_speech_is_set_aside_but_typing_is_not():
    call = Call(CASCADE)
    call.at(0, Mute(True), "finalize_speech (muted)")
    call.at(100, SpeechStarted(), "ignore (muted)")
    call.at(200, UserText("Private"), "set_aside (muted)")
    call.at(300, UserText("A table", typed=True), "user_joined (words)")


def test_a_microphone_that_stops_ends_the_speech():
    call = Call(CASCADE)
    call.at(0, SpeechStarted())
    call.at(100, MicAudio(3200, 16_000, loud=True))
    call.at(1100, Timer("mic_stalled"), "finalize_speech (mic_stalled)")


def test_speech_with_no_words_cannot_hold_the_floor_for_ever():
    call = Call(CASCADE)
    call.at(0, SpeechStarted())
    call.at(30_000, Timer("deadline"), "finalize_speech (deadline)")
