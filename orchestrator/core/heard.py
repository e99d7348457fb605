"""How much of a turn's text was heard, from the speaker's position."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from orchestrator.core.synthesis import Chunk

if TYPE_CHECKING:
    from orchestrator.core.state import State
    from orchestrator.core.turns import Turn

# A slow voice, so that an estimate errs towards too little. UTF-8 length suits both English
# (14 characters a second) and Japanese (5), and masking keeps it.
MS_PER_UTF8_BYTE = 70


class Heard(NamedTuple):
    chars: int
    estimated: bool
    chunks: int
    """Those that were heard to their end."""


def heard(state: State, turn: Turn, played: int | None = None) -> Heard:
    """By the speaker's last report, unless the bytes that it has `played` are given."""
    if not turn.voiced:
        # An LLM's reply is handed on in speech chunks, so nobody has seen half a first one.
        withheld = state.start.llms and not (turn.fixed or turn.received.has_chunk)
        return Heard(0 if withheld or turn.started_at is None else turn.received.chars, False, 0)
    chunks, played = _chunks(turn), turn.position.played if played is None else played
    chars = utf8_bytes = 0
    for chunk in chunks:
        if chunk.start is None or played <= chunk.start:
            return Heard(chars, False, chunk.number)
        if chunk.end is None or played < chunk.end:
            into = played - chunk.start
            if chunk.timings:
                spoken = max((count for count, at in chunk.timings if at <= into), default=0)
                return Heard(chars + min(spoken, chunk.chars), False, chunk.number)
            length = _likely_length(state, turn, chunk, chunk.start, utf8_bytes)
            return Heard(chars + chunk.chars * into // length, chunk.chars > 0, chunk.number)
        chars += chunk.chars
        utf8_bytes += chunk.utf8_bytes
    return Heard(chars, False, chunks[-1].number + 1 if chunks else 0)


def clipped_chars(state: State, turn: Turn) -> int:
    """How much of its text may lie in audio that was dropped before it. It errs towards more."""
    clipped = state.attribution.clipped(turn)
    return clipped and -(-turn.received.chars * clipped // (clipped + turn.received.bytes))


def was_heard_whole(state: State, turn: Turn) -> bool:
    """Whether it had words, and the user got them from the first to the last."""
    if turn.voice == "model" and not (turn.whole or state.attribution.is_generated(turn)):
        return False  # They may have heard all that had come, but more was on its way.
    whole = sum(chunk.chars for chunk in _chunks(turn)) if turn.voiced else turn.received.chars
    return 0 < whole <= heard(state, turn).chars and not clipped_chars(state, turn)


def _chunks(turn: Turn) -> list[Chunk]:
    if turn.voice == "tts":
        return turn.script.chunks
    received = turn.received  # A model's own speech is one chunk that grows.
    end = received.bytes & ~1 if turn.whole else None
    return [Chunk(received.chars, received.utf8_bytes, start=0, end=end)]


def _likely_length(state: State, turn: Turn, chunk: Chunk, start: int, earlier_utf8: int) -> int:
    """The bytes of audio that a chunk has, or would have had if it had all arrived."""
    if chunk.end is not None:
        return chunk.end - start
    arrived = turn.received.bytes - start
    if turn.voice == "model" and state.attribution.is_generated(turn):
        return arrived
    if earlier_utf8:
        expected = chunk.utf8_bytes * start // earlier_utf8
    else:
        expected = state.audio_bytes(chunk.utf8_bytes * MS_PER_UTF8_BYTE)
    return max(expected, arrived)
