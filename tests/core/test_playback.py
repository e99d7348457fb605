"""The speaker: who has it, and what its reports say was heard."""

import pytest

from tests.core.harness import OPENAI, audio
from tests.core.scenes import asked, speaking, streaming
from turn_events import (
    AudioChunk,
    Fault,
    Interrupt,
    Played,
    SpeechStarted,
    Timer,
)


def test_the_first_audio_takes_the_speaker_and_the_rest_goes_straight_to_it():
    call = asked(OPENAI)
    call.at(100, audio(500, request=1), "queue_audio", "start_playback (speaker_free) offset=0")
    call.at(200, audio(500, request=1), "play_audio (playing) bytes=24000")


def test_a_turn_ends_only_when_the_speaker_says_that_all_was_played():
    call = speaking()
    call.at(1000, Timer("playing"), "check_playback turn=1")
    call.at(1000, Played(1, 43_200))
    call.at(1100, Timer("playing"), "check_playback turn=1")
    call.at(1100, Played(1, 48_000), "turn_ended outcome=completed heard_chars=9")


def test_a_cut_turn_ends_when_the_speaker_says_how_far_it_got():
    call = speaking()
    call.at(300, Interrupt(), "clear_speaker (interrupt)", "turn_cut (interrupt)")
    report = Played(1, 14_400, cleared=True)
    call.at(320, report, "turn_ended outcome=interrupted played_bytes=14400 unplayed_bytes=33600")


def test_a_speaker_that_does_not_answer_a_clear_is_taken_to_be_silent():
    call = speaking()
    call.given(300, Interrupt())
    call.at(1300, Timer("speaker_stalled"), "turn_ended played_bytes=0")


def test_a_speaker_that_makes_no_progress_fails_the_turn():
    call = speaking(speaker_stall_ms=1000)
    call.at(1000, Timer("playing"), "check_playback")
    call.at(1000, Played(1, 0), "notify (speaker_stalled)", "clear_speaker", "turn_cut")
    call.at(1000, Played(1, 0, cleared=True), "turn_ended outcome=failed")


def test_a_speaker_that_raises_cuts_the_turn():
    call = speaking()
    call.at(100, Fault("speaker", "it raised"), "clear_speaker", "turn_cut (speaker_stalled)")


def test_a_report_about_another_turn_is_ignored():
    call = speaking()
    call.at(100, Played(7, 48_000), "ignore (no_turn)")


def test_audio_is_kept_while_the_user_speaks():
    call = streaming()
    call.given(100, SpeechStarted(), Played(1, 4800, cleared=True))
    call.at(200, audio(500, request=1), "queue_audio bytes=24000")


@pytest.mark.parametrize(
    ("chunk", "reason"),
    [(AudioChunk(3200, 16_000, 1), "wrong_format"), (audio(2001, request=1), "overflow")],
)
def test_audio_that_cannot_be_played_fails_its_turn(chunk, reason):
    call = asked(OPENAI, max_queued_ms=2000)
    cut = (f"notify ({reason})", f"turn_cut ({reason})", "cancel_request", "turn_settled")
    call.at(100, chunk, *cut, f"drop_audio ({reason})", "truncate", "turn_ended outcome=failed")


def test_a_reply_does_not_begin_over_the_user():
    call = asked(OPENAI)
    call.at(100, SpeechStarted())
    call.at(200, audio(500, request=1), "queue_audio")
