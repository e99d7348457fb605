"""Gemini's output has no ids, so only its timing says whose it is."""

from tests.core.harness import GEMINI, Call, audio
from tests.core.scenes import asked
from turn_events import (
    Cue,
    Flush,
    MicAudio,
    Played,
    ProviderInterrupted,
    Timer,
    ToolCall,
    ToolResult,
    TurnComplete,
    UserText,
)

LOUD = MicAudio(3200, 16_000, loud=True)


def heard(**policy):
    """Turn 1 had 100 ms of audio at 0 ms, all heard by 100 ms, and has had no turnComplete."""
    call = asked(GEMINI, **policy)
    call.given(0, audio(100))
    call.given(100, Played(1, 4800))
    return call


def test_a_turn_settles_after_turn_complete_and_quiet():
    call = heard()
    call.at(200, TurnComplete(), "note (turn_complete) turn=1")
    call.at(1200, Timer("quiet"), "turn_settled (quiet) pending=0", "turn_ended outcome=completed")


def test_audio_after_an_early_turn_complete_is_still_the_turns():
    call = asked(GEMINI)
    call.at(100, TurnComplete(), "note")
    call.at(2000, audio(500), "queue_audio (owns_wire) turn=1", "start_playback")


def test_a_flush_between_turn_complete_and_its_audio_drops_the_audio():
    call = asked(GEMINI)
    call.at(100, TurnComplete(), "note")
    call.at(200, Flush(), "turn_cut (flush)", "turn_ended outcome=flushed")
    call.at(300, Cue("New scene."), "turn_opened pending=2", "turn_waits (old_turn_on_wire)")
    call.at(1000, audio(500), "drop_audio (flush) turn=1")
    call.at(2200, Timer("quiet"), "turn_settled turn=1 pending=1", "send_request (ready) turn=2")


def test_a_cue_may_follow_a_cut_turn_that_is_streaming():
    call = heard()
    call.given(100, Flush(), Played(1, 4800, cleared=True))
    call.at(150, Cue("New scene."), "turn_opened", "send_request (old_turn_has_audio)")
    call.at(200, audio(100), "drop_audio (flush) turn=1")
    call.at(250, TurnComplete(), "note turn=1", "turn_settled (next_turn) turn=1")
    call.at(300, audio(100), "drop_audio (within_guard) turn=1 guess")
    call.at(900, audio(100), "queue_audio turn=2", "start_playback turn=2")


def test_a_cue_waits_out_a_turn_complete_that_may_be_doubled():
    call = Call(GEMINI)
    call.at(1000, TurnComplete(), "ignore (repeated)")
    call.at(1050, Cue("Hello."), "turn_opened", "turn_waits (old_turn_on_wire)")
    call.at(1200, Timer("within_guard"), "send_request (ready)")


def test_a_cut_cue_with_no_output_counts_as_ignored():
    call = asked(GEMINI)
    call.given(100, Flush(), Cue("New scene."))
    call.at(3000, Timer("ignored_cue"), "turn_settled (ignored_cue) turn=1", "send_request turn=2")


def test_a_turn_complete_with_no_audio_ends_a_silent_turn():
    call = asked(GEMINI)
    call.at(100, TurnComplete(), "note")
    call.at(6100, Timer("no_audio"), "turn_settled (no_audio)", "turn_ended outcome=silent")


def test_a_missing_turn_complete_is_not_waited_for_for_ever():
    call = heard()
    call.at(6100, Timer("no_turn_complete"), "turn_settled", "turn_ended outcome=timed_out")


def test_a_turn_complete_that_says_more_may_follow_settles_nothing():
    call = heard()
    call.at(200, TurnComplete(in_progress=True), "note (in_progress)")
    call.at(3000, audio(100), "play_audio turn=1")


def test_audio_after_a_turn_has_settled_continues_it():
    call = heard()
    call.given(200, TurnComplete())
    straggler = ("turn_opened (straggler) continues=1", "queue_audio guess", "start_playback")
    call.given(2000)
    call.at(2000, audio(100), *straggler)


def test_a_transcript_opens_the_turn_that_the_provider_will_answer():
    call = Call(GEMINI)
    call.at(0, LOUD)
    call.at(800, UserText("A table"), "turn_opened (user_turn) answers=1", "user_joined turn=1")
    call.at(1200, audio(500), "queue_audio turn=1", "start_playback")


def test_a_transcript_may_trail_its_reply():
    call = Call(GEMINI)
    call.at(0, LOUD)
    call.at(800, audio(1000), "turn_opened (provider_started)", "queue_audio", "start_playback")
    call.at(900, UserText("A table"), "user_joined turn=1")


def test_a_cue_waits_for_the_transcript_of_a_sound():
    call = Call(GEMINI)
    call.at(0, LOUD)
    call.at(100, Cue("Hello."), "turn_opened", "turn_waits (user_has_floor)")
    call.at(2000, Timer("no_words"), "send_request (ready)")


def test_a_reply_that_the_provider_cuts_settles_after_its_turn_complete():
    call = asked(GEMINI)
    call.given(0, audio(1000))
    call.at(300, ProviderInterrupted(), "note", "clear_speaker", "turn_cut (provider_cut)")
    call.at(300, Played(1, 14_400, cleared=True), "turn_ended outcome=interrupted")
    call.at(400, TurnComplete(), "note")
    call.at(600, Timer("provider_cut"), "turn_settled (provider_cut) pending=0")


def test_speech_about_a_silent_result_is_dropped():
    call = heard()
    call.given(100, ToolCall("a", "look", "{}"), TurnComplete())
    call.at(500, ToolResult("a", "1", silent=True), "answer_tool silent")
    call.at(900, audio(100), "drop_audio (silent_result)")
