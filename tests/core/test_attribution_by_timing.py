"""Gemini's output has no ids, so only its timing says whose it is."""

import pytest

from tests.core.harness import GEMINI, Call, audio
from tests.core.scenes import asked
from turn_events import (
    Cue,
    Flush,
    MicAudio,
    Played,
    ProviderInterrupted,
    TextChunk,
    Timer,
    ToolCall,
    ToolResult,
    TurnComplete,
    Usage,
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


def cut_while_trickling(*transcript):
    """At 1300 ms the user's words cut turn 1, whose turnComplete came early. Turn 2 has a chunk."""
    call = asked(GEMINI)
    call.given(0, *transcript, TurnComplete())
    call.given(1000, audio(200))
    call.given(1300, UserText("A table"), Played(1, 9600, cleared=True))
    call.at(1400, audio(200), "queue_audio turn=2", "start_playback")
    return call


def test_audio_that_may_be_left_over_from_a_cut_reply_is_no_answer():
    call = cut_while_trickling(TextChunk("Welcome."))
    call.given(1600, Played(2, 9600))
    call.at(4600, Timer("late_reply"), "notify notice=waiting turn=2")


def test_words_long_after_left_over_audio_are_no_answer_until_their_own_audio_comes():
    call = cut_while_trickling(TextChunk("Welcome."))
    call.given(1600, Played(2, 9600))
    call.given(4000, TextChunk("For two?"))
    call.at(4600, Timer("late_reply"), "notify notice=waiting turn=2")
    call.given(4700, audio(200), TurnComplete())
    call.given(4900, Played(2, 19_200))
    call.at(5900, Timer("quiet"), "turn_settled", "turn_ended outcome=completed")
    call.nothing_until(20_000)


@pytest.mark.parametrize("words", [(TextChunk("For two?"),), ()], ids=["trails", "never comes"])
def test_audio_is_an_answer_if_its_transcript_trails_it_or_the_provider_gives_none(words):
    call = cut_while_trickling(*words)
    call.given(1500, *words, TurnComplete())
    call.given(1600, Played(2, 9600))
    call.at(2600, Timer("quiet"), "turn_settled", "turn_ended outcome=completed")
    call.nothing_until(20_000)


def test_a_cues_reply_that_begins_as_the_user_speaks_is_not_taken_for_their_answer():
    call = asked(GEMINI)
    for ms in (500, 750, 1000):
        call.given(ms, LOUD)
    call.given(1100, TextChunk("Welcome."), audio(1000), TurnComplete())
    cut = ("clear_speaker (barge_in)", "turn_cut turn=1")
    call.at(1500, UserText("A table"), *cut, "turn_opened", "user_joined turn=2", "turn_settled")


def test_a_straggler_answers_the_user_if_it_has_the_audio_of_words_that_came_late():
    call = cut_while_trickling(TextChunk("Welcome."))
    call.given(1600, Played(2, 9600))
    call.given(2000, TextChunk("For two?"), TurnComplete())
    call.at(2600, Timer("quiet"), "turn_settled", "turn_ended")
    call.given(3000, audio(200))
    call.given(3200, Played(3, 9600))
    call.at(4200, Timer("quiet"), "turn_settled turn=3", "turn_ended")
    call.nothing_until(20_000)


def test_no_words_trail_a_cut_reply_whose_transcript_and_turn_complete_led_its_audio():
    call = asked(GEMINI)
    call.given(0, TextChunk("Welcome."), TurnComplete())
    call.given(1000, UserText("A table"))
    call.given(1100, audio(200))
    call.at(1250, TextChunk("For two?"), "turn_settled turn=1", "pass_text turn=2")


def test_a_reply_does_not_answer_speech_that_went_on_after_its_turn_complete():
    call = Call(GEMINI)
    call.given(0, UserText("Hello"))
    call.given(500, LOUD)
    call.at(550, UserText("there"), "user_joined turn=1")
    call.given(600, TextChunk("Welcome."), TurnComplete())
    call.given(750, LOUD)
    cut = ("turn_cut (barge_in) turn=1", "turn_opened turn=2")
    call.at(1300, UserText("A table"), *cut, "user_joined turn=2", "turn_ended turn=1")


def test_left_over_audio_is_not_that_of_a_reply_which_counts_no_tokens():
    call = cut_while_trickling(TextChunk("Welcome."))
    call.given(1450, TextChunk("For two?"), Usage(100, 0), TurnComplete())
    call.given(1600, audio(200))
    call.given(1800, Played(2, 19_200))
    call.at(2800, Timer("quiet"), "turn_settled", "turn_ended")
    call.at(4800, Timer("unanswered"), "notify notice=rephrase")


def test_a_cues_reply_that_was_held_up_with_the_transcript_is_not_taken_for_the_answer():
    call = asked(GEMINI)
    call.given(500, LOUD)
    call.given(3000, TextChunk("Welcome."), audio(1000), TurnComplete())
    cut = ("clear_speaker (barge_in)", "turn_cut turn=1")
    call.at(3000, UserText("A table"), *cut, "turn_opened", "user_joined turn=2")


@pytest.mark.parametrize("answered", [False, True])
def test_wordless_audio_that_ended_while_the_user_spoke_is_no_answer_to_them(answered):
    call = asked(GEMINI)
    call.given(100, TextChunk("Welcome."), audio(100), TurnComplete())
    call.given(200, Played(1, 4800), UserText("uh-huh", verdict="backchannel"))
    call.given(1000, audio(200))
    call.given(1200, Played(2, 9600))
    call.given(1500, LOUD)
    call.given(2000, UserText("A table"))
    if answered:
        call.given(2100, TextChunk("For two?"), audio(200), TurnComplete())
        call.given(2300, Played(2, 19_200))
        call.at(3300, Timer("quiet"), "turn_settled", "turn_ended outcome=completed")
        call.nothing_until(20_000)
    else:
        call.at(5000, Timer("late_reply"), "notify notice=waiting turn=2")
