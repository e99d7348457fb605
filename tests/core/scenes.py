"""Beginnings that several timelines share."""

from tests.core.harness import CASCADE, OPENAI, Call, audio
from turn_events import Cue, ReplyStarted, SpeechChunk, TextChunk, TurnComplete


def asked(kind=CASCADE, **policy):
    """At 0 ms a cue opened turn 1, and went as request 1."""
    call = Call(kind, **policy)
    call.given(0, Cue("Greet them."))
    return call


def speaking(**policy):
    """From 0 ms, a cascade plays turn 1. All 1000 ms of it have come, from TTS request 2."""
    call = asked(**policy)
    call.given(0, TextChunk("Good day.", 1), SpeechChunk("Good day.", 1), TurnComplete(1))
    call.given(0, audio(1000, request=2), TurnComplete(2))
    return call


def streaming(**policy):
    """From 0 ms, OpenAI Realtime plays turn 1. 1000 ms of request 1 have come, and more will."""
    call = asked(OPENAI, **policy)
    call.given(0, ReplyStarted(1), audio(1000, request=1))
    return call
