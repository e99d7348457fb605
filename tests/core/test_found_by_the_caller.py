"""Faults that the simulated caller met, each cut down to its cause."""

import pytest
from msgspec.structs import replace

from tests.core.harness import CASCADE, GEMINI, OPENAI, Call, audio
from tests.core.scenes import asked, speaking
from turn_events import (
    ActionControl,
    Admitted,
    Claimed,
    Consent,
    Cue,
    Disconnected,
    Fault,
    Flush,
    GenerationComplete,
    GoAway,
    HangUp,
    Interrupt,
    MicAudio,
    Mute,
    Played,
    ProviderInterrupted,
    ReadBackChecked,
    ReplyStarted,
    Say,
    SpeechChunk,
    SpeechEnded,
    SpeechStarted,
    TextChunk,
    Timer,
    ToolCall,
    ToolResult,
    ToolWithdrawn,
    TurnComplete,
    UserControl,
    UserText,
)

LOUD = MicAudio(4800, 24_000, loud=True)
COMMITTED = ("user_committed", "turn_opened (user_turn)", "send_request")


def test_a_late_final_takes_back_the_backchannel_that_began_its_utterance():
    call = speaking()
    call.given(100, SpeechStarted(), Played(1, 4800, cleared=True))
    call.given(300, UserText("Oh oh", verdict="backchannel"))
    call.given(500, SpeechEnded())
    call.given(1100, Played(1, 48_000))
    joins = ("user_joined (same_utterance) finals=1", "user_joined (words)")
    call.at(1200, UserText("seven"), *joins, *COMMITTED)


def test_a_short_word_is_no_backchannel_to_a_cue_that_has_made_no_sound():
    call = asked()
    call.given(100, SpeechStarted())
    call.given(300, SpeechEnded())
    call.at(400, UserText("Yeah.", verdict="backchannel"), "user_joined")


def running_a_tool():
    """Turn 1 answers the user. It has said 200 ms, has the speaker, and waits for its tool."""
    call = Call(CASCADE)
    call.given(0, UserText("My parcel?", end_of_turn=True))
    call.given(0, TextChunk("Hm.", 1), SpeechChunk("Hm.", 1), audio(200, request=2))
    call.given(0, TurnComplete(2), ToolCall("c", "look", "{}", request=1), TurnComplete(1))
    call.given(200, Played(1, 9600))
    return call


def test_a_turn_that_waits_for_its_tool_makes_way_for_a_notice():
    call = running_a_tool()
    call.given(300, Say(("There is a problem.",), notice="trouble"))
    call.at(400, audio(500, request=3), "queue_audio", "start_playback turn=2")


def test_a_tools_words_that_stall_do_not_hold_the_answer_past_waiting_ms():
    call = running_a_tool()
    call.given(300, Say(("Found it.",), aside=True), audio(200, request=3))
    call.given(500, Played(2, 9600), ToolResult("c", '"here"'))
    call.given(600, TextChunk("Here.", 4), SpeechChunk("Here.", 4), audio(500, request=5))
    cut = ("clear_speaker", "turn_cut (deadline) turn=2", "cancel_request", "turn_settled")
    call.at(3500, Timer("no_audio"), *cut)
    ended = "turn_ended outcome=timed_out"
    call.at(3500, Played(2, 9600, cleared=True), ended, "start_playback turn=1")


def test_a_short_word_is_no_backchannel_to_a_turn_that_opened_after_it_began():
    call = Call(CASCADE)
    call.given(0, SpeechStarted())
    call.given(100, Cue("Mention the offer."))
    call.given(300, SpeechEnded())
    call.at(400, UserText("Yeah.", verdict="backchannel"), "user_joined")


def test_clicks_do_not_keep_putting_off_the_words_of_a_lost_final():
    call = Call(CASCADE)
    call.given(0, SpeechStarted(), UserText("A table", final=False), SpeechEnded())
    for ms in (500, 2000):
        call.given(ms, SpeechStarted())
        call.given(ms + 100, SpeechEnded(), UserText("", verdict="empty"))
    call.at(3700, SpeechStarted(), "ignore (noise)")


def test_a_paused_turn_with_nothing_left_to_play_makes_way_at_once():
    call = asked(no_words_ms=300)
    call.given(0, TextChunk("Let me see.", 1), SpeechChunk("Let me see.", 1))
    call.given(0, ToolCall("a", "look", "{}", 1), TurnComplete(1))
    call.given(0, audio(200, request=2), TurnComplete(2))
    call.given(200, Played(1, 9600), Say(("Still looking.",), aside=True))
    call.given(300, SpeechStarted(), Played(1, 9600, cleared=True), audio(200, request=3))
    call.given(400, SpeechEnded())
    resumed = ("set_aside (no_words)", "start_playback (resumed) turn=1")
    call.at(700, Timer("no_words"), *resumed, "start_playback turn=2")


def test_an_actions_outcome_is_owed_while_another_reply_has_yet_to_settle():
    call = Call(GEMINI)
    call.given(0, UserText("A table"), ToolCall("a", "book", "{}", binding=1))
    call.given(100, ActionControl(1, "confirm"), Claimed(1, "ours"))
    call.given(200, UserText(" please"), audio(100))
    call.given(300, Played(1, 4800), ToolResult("a", "1"))
    call.at(3300, Timer("late_reply"), "notify notice=waiting")


def test_a_murmur_that_made_gemini_stop_is_owed_an_answer():
    call = asked(GEMINI)
    call.given(0, audio(1000))
    call.given(500, LOUD, ProviderInterrupted(), Played(1, 24_000, cleared=True), TurnComplete())
    call.given(1000, UserText("Yeah.", verdict="backchannel"))
    call.at(4000, Timer("late_reply"), "notify notice=waiting")


def test_speech_that_a_forced_change_of_connection_swallows_gets_a_notice():
    call = Call(GEMINI)
    call.given(9000, LOUD, GoAway(3000))
    call.given(9900, LOUD)
    call.at(10_000, Timer("go_away"), "notify (disconnected)", "reconnect (deadline)")


def test_what_an_action_says_goes_before_the_reply_that_waits_for_it():
    call = Call(CASCADE)
    call.given(0, UserText("A table", end_of_turn=True), ToolCall("a", "book", "{}", 1, binding=1))
    call.given(0, TurnComplete(1), ActionControl(1, "confirm"), Claimed(1, "ours"))
    call.given(100, UserText("Thanks a lot", end_of_turn=True))
    call.at(200, Say(("Booking it now.",), aside=True), "turn_opened", "synthesize", "turn_waits")


def test_a_call_that_gemini_withdraws_after_a_long_time_is_no_failure():
    call = asked(GEMINI)
    call.given(0, ToolCall("a", "look", "{}"))
    call.at(7000, ToolWithdrawn("a"), "answer_tool (withdrawn)")


def test_confirming_by_a_button_does_not_put_off_the_waiting_message():
    call = Call(CASCADE)
    call.given(0, Cue("Offer a table."), ToolCall("a", "book", "{}", 1, binding=1), TurnComplete(1))
    call.given(100, UserText("Which one?", end_of_turn=True))
    call.given(2000, ActionControl(1, "confirm"), Claimed(1, "ours"))
    call.at(3100, Timer("late_reply"), "notify notice=waiting")


def test_words_after_a_tool_call_do_not_amend_the_turn_that_led_to_it():
    call = Call(CASCADE)
    call.given(0, UserText("Any slots?", end_of_turn=True), ToolCall("a", "look", "{}", 1))
    call.given(500, TurnComplete(1), SpeechStarted())
    cut = ("turn_cut (barge_in)", "turn_settled")
    call.at(900, UserText("For my son"), *cut, "user_joined user_turn=2", "turn_ended")


def test_a_hello_does_not_restart_the_wait_of_a_user_who_is_owed_something():
    call = Call(CASCADE)
    call.given(0, UserText("Any slots?", end_of_turn=True))
    call.given(2500, UserText("Hello?", end_of_turn=True))
    call.at(3500, Timer("late_reply"), "notify notice=waiting")


def test_gemini_is_not_prompted_during_one_unbroken_sound():
    call = Call(GEMINI, idle_ms=6000)
    for ms in range(100, 9001, 100):
        call.at(ms, LOUD)
    call.at(11_000, Timer("idle"), "notify notice=idle")


def test_a_late_result_waits_for_the_stream_without_an_apology():
    call = Call(GEMINI, waiting_ms=300)
    call.given(0, UserText("A table"), ToolCall("a", "book", "{}", binding=1))
    call.given(100, ActionControl(1, "confirm"), Claimed(1, "ours"), Interrupt())
    call.given(200, ToolResult("a", "1"))
    call.at(300, Timer("late_reply"), "notify notice=waiting")


def test_text_that_waits_for_its_turn_is_no_answer_yet():
    call = Call(GEMINI)
    call.given(0, UserText("A table"), Say(("One more thing.",)))
    call.at(3000, Timer("late_reply"), "notify notice=waiting")


def read_back_by_gemini():
    """From 100 ms the model reads action 1 back, and all 2000 ms of that have come."""
    call = Call(GEMINI)
    call.given(0, UserText("A table"), ToolCall("a", "book", "{}", binding=1))
    call.given(100, TextChunk("Book it?"), audio(2000), TurnComplete())
    call.given(500, LOUD)
    call.given(1000, UserText("Make it four"))
    return call


def test_an_objection_cuts_geminis_read_back_without_waiting_for_its_reply():
    read_back_by_gemini().at(1000, Consent(1, "other"), "clear_speaker", "turn_cut (barge_in)")


def test_a_read_back_that_was_spoken_over_does_not_outlive_its_action():
    call = read_back_by_gemini()
    call.at(1000, ActionControl(1, "decline"), "action_changed", "clear_speaker", "turn_cut")


def test_a_user_who_is_owed_an_answer_gets_an_apology_and_no_idle_prompt():
    call = Call(GEMINI, idle_ms=500, silent_ms=1000, retries=0)
    call.given(0, UserText("The weather?"), TurnComplete())
    call.given(1100)
    call.at(3000, Timer("unanswered"), "notify (unanswered)")


def test_what_an_action_says_does_not_wait_for_a_model_that_has_said_nothing():
    call = asked()
    call.at(100, Say(("Booking it now.",), aside=True), "turn_opened", "synthesize")


def test_a_microphone_that_stalls_in_an_ignored_sound_is_finalised():
    call = asked(noise_ms=100)
    call.given(0, SpeechStarted())
    call.given(200, SpeechEnded(), UserText("", verdict="empty"))
    call.at(300, SpeechStarted(), "ignore (noise)")
    call.given(400, LOUD)
    call.at(1400, Timer("mic_stalled"), "finalize_speech (mic_stalled)")


def test_a_reply_in_text_still_owes_its_tools_result():
    call = Call(CASCADE)
    call.given(0, Admitted("TEXT_ONLY"), UserText("Any slots?", end_of_turn=True))
    call.given(0, TextChunk("Let me see.", 1), ToolCall("a", "look", "{}", 1))
    call.given(0, TurnComplete(1), ToolResult("a", "1"))
    call.at(3000, Timer("late_reply"), "notify notice=waiting")


def test_the_short_question_does_not_wait_for_a_reply_that_waits_for_it():
    call = Call(OPENAI, barge_in=False)
    call.given(0, UserText("A table", end_of_turn=True, typed=True), ReplyStarted(1))
    call.given(0, UserText("For two", end_of_turn=True, typed=True))
    call.given(0, ToolCall("a", "book", "{}", 1, binding=1), TurnComplete(1), ReplyStarted(2))
    call.given(0, TextChunk("Book it?", 2), audio(400, 2), TurnComplete(2))
    call.given(100, SpeechStarted())
    call.given(400, Played(1, 19_200), ReadBackChecked(1, True))
    call.given(500, SpeechEnded(), UserText("Yes", verdict="answer"))
    superseded = ("turn_cut (superseded)", "turn_settled") * 2
    call.at(500, Consent(1, "yes"), *superseded, "read_back (unsure_yes)", *["turn_ended"] * 2)


def test_a_sound_that_a_change_of_connection_cuts_gets_a_notice_after_long_noise_too():
    call = Call(GEMINI)
    for ms in range(3000, 9901, 100):
        call.given(ms, LOUD)
    call.at(10_000, GoAway(0), "notify (disconnected)", "reconnect (deadline)")


def test_a_dip_does_not_part_a_backchannel_from_its_utterance_however_short_the_endpoint():
    call = speaking(endpoint_ms=0)
    call.given(100, SpeechStarted(), Played(1, 4800, cleared=True))
    call.given(300, SpeechEnded(), UserText("Oh oh", verdict="backchannel"))
    call.given(450, SpeechStarted(), Played(1, 4800, cleared=True))
    joins = ("user_joined (same_utterance) finals=1", "user_joined (words)")
    call.at(700, UserText("seven"), "turn_cut", *joins, "turn_ended")


def test_the_wait_for_a_lost_final_uses_none_of_the_noise_budget():
    call = Call(CASCADE, final_wait_ms=3500)
    call.given(0, SpeechStarted(), UserText("A table", final=False))
    call.given(500, SpeechEnded())
    call.given(4100, SpeechChunk("Certainly.", 1), audio(1000, request=2))
    call.at(4200, SpeechStarted(), "clear_speaker (user_speech)")


def test_a_users_control_shows_that_they_are_still_there():
    call = Call(CASCADE, idle_ms=1000, idle_prompts=1, idle_hang_up=True)
    call.at(1000, Timer("idle"), "notify notice=idle")
    call.given(1500, UserControl("report"))
    call.at(2500, Timer("idle"), "notify notice=idle")


def test_a_new_sound_does_not_end_the_wait_for_the_words_of_the_one_before():
    call = Call(GEMINI, idle_ms=6000)
    for ms in range(0, 6300, 300):
        call.given(ms, LOUD)
    call.at(6600, LOUD)
    call.at(8000, Timer("idle"), "notify notice=idle")


def test_the_turn_complete_of_a_cut_that_had_no_turn_is_not_the_next_turns():
    call = Call(GEMINI)
    call.given(0, ProviderInterrupted(), UserText("The weather?"))
    call.at(10, TurnComplete(), "ignore (repeated)")


def test_a_doubled_turn_complete_is_not_that_of_the_cue_behind_a_cut_turn():
    call = asked(GEMINI)
    call.given(100, audio(200), Interrupt(), Played(1, 0, cleared=True), Cue("Go on."))
    call.given(200, TurnComplete())
    call.at(240, TurnComplete(), "ignore (repeated)")


def test_words_after_the_users_pause_begin_the_next_reply_though_there_is_sound_again():
    call = asked(GEMINI, quiet_ms=2500)
    call.given(100, audio(200), TurnComplete())
    call.given(500, LOUD)
    call.given(1450, LOUD)
    opened = ("turn_settled (next_turn)", "turn_opened (provider_started)")
    call.at(1460, TextChunk("Sunny."), *opened, "pass_text turn=2")


def test_a_models_speech_about_a_result_waits_a_moment_for_what_the_tool_said():
    call = asked(replace(GEMINI, voices=1))
    call.given(100, ToolCall("call-1", "look", "{}"), Say(("Looking.",), aside=True))
    call.given(110, ToolResult("call-1", "1"))
    call.at(200, audio(200), "queue_audio turn=1")
    call.at(600, Timer("no_audio"), "start_playback turn=1")


def test_the_transcript_that_trails_a_read_back_is_no_answer_to_it():
    call = Call(GEMINI)
    call.given(0, LOUD)
    call.given(600, ToolCall("call-1", "book", "{}"), TextChunk("Book it?"), audio(1000))
    call.given(700, GenerationComplete())
    call.at(800, UserText("A table, please."), "user_joined turn=1")


def test_a_hang_up_does_not_let_a_read_back_go_on_that_words_had_paused():
    call = asked(OPENAI)
    call.given(0, ReplyStarted(1), ToolCall("call-1", "book", "{}", 1), TurnComplete(1))
    call.given(0, ReplyStarted(2), TextChunk("Book it?", 2), audio(2000, 2), TurnComplete(2))
    call.given(100, SpeechStarted(), Played(1, 4800, cleared=True))
    call.given(300, UserText("But", final=False))
    call.at(
        400,
        HangUp(),
        "turn_cut (barge_in)",
        "action_changed",
        "truncate",
        "truncate",
        "turn_ended",
        "close_call",
    )


def test_the_user_is_told_when_no_provider_is_left_to_report_an_outcome():
    call = Call(OPENAI)
    call.given(0, UserText("The weather?", typed=True, end_of_turn=True), ReplyStarted(1))
    call.given(0, ToolCall("call-1", "look", "{}", 1), TurnComplete(1))
    call.given(100, Disconnected("connection", "", False))
    told = ("turn_opened (tool_outcome)", "notify (disconnected)", "turn_settled", "turn_ended")
    call.at(200, ToolResult("call-1", "1"), "answer_tool", *told)


def loud(ms=100):
    return MicAudio(ms * 32, 16_000, loud=True)


def test_a_flush_hands_on_speech_that_an_earlier_transcript_has_overtaken():
    call = Call(replace(GEMINI, traits=replace(GEMINI.traits, can_switch=True)))
    for ms in (100, 1000, 1100):
        call.given(ms, loud())
    call.given(1150, UserText("Yes"))
    call.at(1300, Flush(), "turn_cut", "reconnect (flush) unheard_ms=800", "turn_ended")


def test_words_count_whose_sound_no_detector_had_reported_by_the_mute():
    call = Call(CASCADE)
    call.given(0, SpeechStarted(), SpeechEnded(), UserText(""))
    call.given(9000, loud(), Mute(True))
    call.at(9300, UserText("Yes"), "user_joined")


def test_speech_from_before_a_mute_counts_when_a_new_asr_stream_hears_it_again():
    call = Call(CASCADE)
    call.given(0, SpeechStarted(), loud())
    call.given(300, Mute(True))
    call.given(400, Fault("asr", "reset"))
    call.at(500, SpeechStarted(), "finalize_speech (muted)")
    call.at(600, UserText("A table"), "user_joined")
    call.given(5000)
    call.at(5000, SpeechStarted(), "ignore (muted)")


def test_a_caller_whose_um_had_no_transcript_is_given_time_to_go_on():
    call = Call(CASCADE)
    call.given(0, SpeechStarted())
    call.given(400, SpeechEnded())
    call.at(500, UserText("", verdict="empty"), "set_aside (no_words)")
    call.at(1442, Timer("no_words"), "notify notice=unheard")


def test_the_user_is_told_of_speech_lost_with_a_connection_though_long_noise_went_before():
    call = Call(GEMINI)
    for ms in (*range(0, 6000, 250), 7000, 7250):
        call.given(ms, loud())
    call.at(7800, Disconnected("connection", "", True), "notify (disconnected)")


@pytest.mark.parametrize("generated", [False, True])
@pytest.mark.parametrize("length_ms", [400, 2000], ids=["quick", "slow"])
def test_a_models_read_back_is_whole_only_if_all_of_it_was_generated(length_ms, generated):
    call, size = Call(GEMINI), audio(length_ms).bytes
    call.given(0, UserText("A table"), ToolCall("a", "book", "{}", binding=1))
    call.given(100, TextChunk("Book it?"), audio(length_ms), *[GenerationComplete()] * generated)
    call.given(100 + length_ms, Played(1, size))
    call.given(300 + length_ms, LOUD, ProviderInterrupted(), TurnComplete())
    checked = ["check_read_back"] * generated
    call.at(300 + length_ms, Played(1, size, cleared=True), "turn_ended", *checked)
