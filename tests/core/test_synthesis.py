"""Speech chunks go to the TTS one at a time."""

from tests.core.harness import CASCADE, WITH_FALLBACKS, Call, audio
from tests.core.scenes import asked
from turn_events import (
    Interrupt,
    Played,
    RequestFailed,
    Say,
    SpeechChunk,
    TextChunk,
    Timer,
    TurnComplete,
    WordTiming,
)


def synthesizing(kind=CASCADE, **policy):
    """At 0 ms the first of two chunks went to the TTS, as request 1."""
    call = Call(kind, **policy)
    call.at(0, Say(("Good day.", " Welcome.")), "turn_opened (say)", "synthesize chunk=0 request=1")
    return call


def test_a_chunk_is_synthesized_while_the_llm_goes_on():
    call = asked()
    call.at(100, TextChunk("Good day.", 1), "pass_text")
    call.at(100, SpeechChunk("Good day.", 1), "queue_speech", "synthesize chunk=0 request=2")
    call.at(200, SpeechChunk(" Welcome.", 1), "queue_speech")


def test_the_next_chunk_goes_when_the_one_before_is_complete():
    call = synthesizing()
    call.given(100, audio(1000, request=1))
    call.at(200, TurnComplete(1), "note (end_marked)", "synthesize chunk=1 request=2")
    call.at(300, audio(1000, request=2), "play_audio")
    call.at(400, TurnComplete(2), "note", "turn_settled (end_marked) pending=0")


def test_synthesis_keeps_only_read_ahead_ms_ahead_of_the_speaker():
    call = synthesizing(read_ahead_ms=1500)
    call.given(0, audio(2000, request=1))
    call.at(100, TurnComplete(1), "note")
    call.at(1000, Played(1, 48_000), "synthesize chunk=1")


def test_a_chunk_with_no_audio_yet_is_retried_and_then_goes_to_the_fallback():
    call = synthesizing(WITH_FALLBACKS)
    call.at(100, RequestFailed("service", "500", 1), "synthesize (retry) chunk=0 service=0")
    call.at(200, RequestFailed("service", "500", 2), "synthesize (fallback) chunk=0 service=1")


def test_a_chunk_that_breaks_off_goes_on_from_its_last_whole_word():
    call = synthesizing(WITH_FALLBACKS, retries=0)
    call.given(0, WordTiming(4, 300, 1), WordTiming(9, 600, 1), audio(400, request=1))
    call.at(100, RequestFailed("service", "500", 1), "synthesize (fallback) chunk=0 from_char=4")
    call.given(150, audio(300, request=2))
    call.at(150, TurnComplete(2), "note", "synthesize chunk=1 from_char=0 service=1")
    call.given(160, Interrupt())
    heard = "turn_ended heard_chars=9 delivered_chunks=1"
    call.at(700, Played(1, 700 * 48, cleared=True), heard)


def test_a_chunk_that_ends_with_no_audio_is_retried():
    call = synthesizing()
    call.at(100, TurnComplete(1), "synthesize (retry) chunk=0 request=2")


def test_a_silent_tts_is_given_up():
    call = synthesizing()
    failed = ("notify failure=no_audio", "turn_settled", "turn_ended outcome=failed")
    call.at(6000, Timer("no_audio"), "cancel_request request=1", *failed)


def test_a_tts_that_drips_audio_is_given_up():
    call = synthesizing(tts_ms=1000)
    call.given(400, audio(10, request=1))
    call.given(410, Played(1, 480))
    call.at(1000, Timer("no_audio"), "cancel_request", "notify", "turn_settled", "turn_ended")


def test_small_pieces_of_audio_add_up_to_progress():
    call = synthesizing(tts_ms=1000)
    call.given(40, audio(50, request=1))
    call.given(80, audio(50, request=1))
    call.given(900, Played(1, 4800))
    call.at(1080, Timer("no_audio"), "cancel_request", "notify", "turn_settled", "turn_ended")


def test_a_tts_that_keeps_trickling_is_given_up_for_its_fallback():
    call = synthesizing(WITH_FALLBACKS, tts_ms=1000)
    call.given(900, audio(100, request=1))
    call.given(1000, Played(1, 4800))
    call.at(1200, Timer("no_audio"), "cancel_request", "synthesize (fallback)")


def test_word_timings_say_how_much_of_a_cut_chunk_was_heard():
    call = synthesizing()
    call.given(0, WordTiming(4, 200, 1), WordTiming(9, 1000, 1), audio(1000, request=1))
    call.given(300, Interrupt())
    call.at(300, Played(1, 14_400, cleared=True), "turn_ended heard_chars=4 estimated=False")
