"""Fails a TTS whose audio cannot be its words, so that they never count as heard."""

from collections.abc import AsyncIterator

from orchestrator.errors import ServiceError
from orchestrator.runtime.loggable import as_bytes
from orchestrator.runtime.ports import Tts
from orchestrator.runtime.tasks import close_stream
from orchestrator.text.boundaries import is_speakable
from turn_events.inputs import WordTiming

LONGEST_SILENCE_S = 10
# 3000 words a minute, which is four times the fastest setting of any voice.
SHORTEST_WORD_S = 0.02


async def audibly(tts: Tts, rate: int, text: str) -> AsyncIterator[bytes | WordTiming]:
    """What `tts` yields. Digital silence at its start is held back until there is a sound."""
    stream, size = tts(text), 0
    has_words = is_speakable(text)
    silent = has_words
    try:
        async for piece in stream:
            if isinstance(piece, WordTiming):
                yield piece
                continue
            pcm = as_bytes(piece)
            size += len(pcm)
            if not silent:
                yield pcm
            elif any(pcm):
                silent = False
                yield pcm.rjust(size, b"\0")
            elif size > 2 * rate * LONGEST_SILENCE_S:
                break
    finally:
        await close_stream(stream)
    if size and silent:
        raise ServiceError("no_audio", "the TTS gave only silence")
    if has_words and 0 < size < 2 * rate * SHORTEST_WORD_S * len(text.split()):
        raise ServiceError("no_audio", "the TTS gave far too little audio for its words")
