"""A simulated Gemini reply: what it says, and which frame it sends when."""

from collections.abc import Callable, Iterator
from math import ceil
from typing import Any, Literal, get_args

from msgspec import Struct

from orchestrator.errors import ConfigError
from orchestrator.providers.network.messages import Json
from orchestrator.testing.script import check_timing, in_chunks
from orchestrator.testing.voice import RATE, voice

Completion = Literal["late", "prompt", "early", "doubled", "missing"]

GENERATION_COMPLETE: Json = {"serverContent": {"generationComplete": True}}

_MS_PER_TOKEN = 40
_PROMPT_TOKENS = 100


class Reply(Struct, frozen=True):
    """Times count from the cue, or from the tool's result, or from the end of the reply before.

    A timing that cannot be played raises `ConfigError`.
    """

    text: str = "Hello there."
    audio_ms: int = 1200
    first_audio_ms: int = 400
    chunk_ms: int = 40
    speed: float = 4.0
    """How much faster than real time the audio is delivered."""
    complete: Completion = "late"
    """When `turnComplete` comes. "late" is when playback would end, as on the real service.
    "prompt" is right after the last chunk, "early" is before the first, "doubled" is twice after
    the last, and "missing" is only if the reply is cut.
    """
    early_ms: int = 1000
    """How long before the first chunk an "early" one comes. The audio waits if it must."""
    doubled_ms: int = 50
    """How long after the first a "doubled" one comes again."""
    ignore: bool = False
    """Send nothing at all."""
    tool: tuple[str, dict[str, Any]] | None = None
    """Call this tool first, with these arguments, and speak once it is answered."""
    silent: bool = False
    """Send the transcript but no audio."""
    mark: int | None = None
    """The mark of its voice, in place of the reply's number."""
    then: "Callable[[str], Reply] | None" = None
    """Given the JSON result of `tool`, the reply that follows in place of this one's speech."""

    def __post_init__(self) -> None:
        if self.complete not in get_args(Completion):
            raise ConfigError(f"a reply's complete must be one of {get_args(Completion)}")
        check_timing(self, "chunk_ms", "speed")


def turn_complete(audio_ms: int = 0) -> Json:
    """As on the real service, only a turn with audio counts response tokens."""
    tokens = ceil(audio_ms / _MS_PER_TOKEN)
    usage: Json = {"promptTokenCount": _PROMPT_TOKENS, "totalTokenCount": _PROMPT_TOKENS + tokens}
    if tokens:
        usage["responseTokenCount"] = tokens
        usage["responseTokensDetails"] = [{"modality": "AUDIO", "tokenCount": tokens}]
    return {"serverContent": {"turnComplete": True}, "usageMetadata": usage}


def script(reply: Reply, number: int) -> Iterator[tuple[float, Json]]:
    """Each frame of reply `number`, in order, with its time in milliseconds."""
    audio_ms = 0 if reply.silent else reply.audio_ms
    pcm = voice(reply.mark or number, audio_ms)
    complete = turn_complete(audio_ms)
    if reply.complete == "early":
        # As measured on the real service, the transcript is all there by then.
        first = max(reply.first_audio_ms, reply.early_ms)
        for frame in (_transcript(reply.text), GENERATION_COMPLETE, complete):
            yield first - reply.early_ms, frame
        yield from _speech(reply, pcm, "", first)
        return
    at: float = reply.first_audio_ms
    if not pcm:
        yield at, _transcript(reply.text)
    for at, frame in _speech(reply, pcm, reply.text, reply.first_audio_ms):
        yield at, frame
    yield at, GENERATION_COMPLETE
    if reply.complete == "late":
        yield max(at, reply.first_audio_ms + audio_ms), complete
    elif reply.complete != "missing":
        yield at, complete
    if reply.complete == "doubled":
        yield at + reply.doubled_ms, complete


def _transcript(text: str) -> Json:
    return {"serverContent": {"outputTranscription": {"text": text}} if text else {}}


def _speech(reply: Reply, pcm: bytes, text: str, first_ms: int) -> Iterator[tuple[float, Json]]:
    for index, (said, audio) in enumerate(in_chunks(text, pcm, reply.chunk_ms) if pcm else ()):
        frame = _transcript(said)
        blob = {"mimeType": f"audio/pcm;rate={RATE}", "data": audio}
        frame["serverContent"]["modelTurn"] = {"parts": [{"inlineData": blob}]}
        yield first_ms + index * reply.chunk_ms / reply.speed, frame
