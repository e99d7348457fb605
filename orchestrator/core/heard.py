"""How much of a turn's text was heard, from the speaker's position."""

from typing import NamedTuple

from orchestrator.core.state import Chunk, State, Turn

# A slow voice, so that an estimate errs towards too little. UTF-8 length suits both English
# (14 characters a second) and Japanese (5), and masking keeps it.
MS_PER_UTF8_BYTE = 70


class Heard(NamedTuple):
    chars: int
    estimated: bool
    chunks: int


def heard(state: State, turn: Turn) -> Heard:
    if not turn.voiced:
        return Heard(turn.text_chars, False, 0)
    chars = utf8_bytes = 0
    for index, chunk in enumerate(turn.chunks):
        if chunk.start is None or turn.played <= chunk.start:
            return Heard(chars, False, index)
        if chunk.end is None or turn.played < chunk.end:
            into = turn.played - chunk.start
            if chunk.timings:
                spoken = max((count for count, at in chunk.timings if at <= into), default=0)
                return Heard(chars + min(spoken, chunk.chars), False, index)
            length = _likely_length(state, turn, chunk, chunk.start, utf8_bytes)
            return Heard(chars + chunk.chars * into // length, chunk.chars > 0, index)
        chars += chunk.chars
        utf8_bytes += chunk.utf8_bytes
    return Heard(chars, False, len(turn.chunks))


def _likely_length(state: State, turn: Turn, chunk: Chunk, start: int, earlier_utf8: int) -> int:
    """The bytes of audio that a chunk has, or would have had if it had all arrived."""
    if chunk.end is not None:
        return chunk.end - start
    if turn.round.generated_at is not None and not turn.uses_tts:
        return turn.received - start
    if earlier_utf8:
        expected = chunk.utf8_bytes * start // earlier_utf8
    else:
        expected = state.audio_bytes(chunk.utf8_bytes * MS_PER_UTF8_BYTE)
    return max(expected, turn.received - start)
