"""The frames of OpenAI Realtime, as far as they are read, and the session that is asked for."""

import msgspec
from msgspec import Struct

from orchestrator.errors import ConfigError
from orchestrator.providers.network.messages import Json, merged, to_json
from orchestrator.providers.openai.protocol import (
    SAMPLE_RATE,
    InputDetails,
    Problem,
    takes_languages,
)
from turn_events.base import Count

BYTES_PER_MS = 2 * SAMPLE_RATE // 1000
DEFAULT_TRANSCRIPTION_MODEL = "gpt-realtime-whisper"
MAX_REMEMBERED = 64
"""This many of the latest OpenAI Realtime replies, and as many utterances, can still be edited."""
MAX_CALL_ID_CHARS = 32
"""In the history for OpenAI Realtime, a tool call's id that is longer is replaced by its hash."""

_PCM = {"type": "audio/pcm", "rate": SAMPLE_RATE}
# The core decides when a reply starts and when it is cut.
_PASSIVE = {"create_response": False, "interrupt_response": False}
_REQUIRED = {
    "output_modalities": ["audio"],
    "audio": {"input": {"format": _PCM, "turn_detection": _PASSIVE}, "output": {"format": _PCM}},
}


class Part(Struct, frozen=True):
    type: str | None = None
    text: str | None = None


class Item(Struct, frozen=True):
    id: str | None = None
    type: str = ""
    status: str | None = None
    role: str | None = None
    content: tuple[Part, ...] | None = None
    name: str | None = None
    call_id: str | None = None
    arguments: str | None = None
    output: str | None = None


class Status(Struct, frozen=True):
    reason: str | None = None
    error: Problem | None = None


class Tokens(Struct, frozen=True):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    input_token_details: InputDetails | None = None


class Format(Struct, frozen=True):
    type: str | None = None


class Stream(Struct, frozen=True):
    format: Format | str | None = None


class Streams(Struct, frozen=True):
    input: Stream | None = None
    output: Stream | None = None


class AudioSettings(Struct, frozen=True):
    audio: Streams | None = None
    input_audio_format: str | None = None
    output_audio_format: str | None = None

    def formats(self) -> dict[str, str]:
        """The audio formats that are named, under GA's fields or the beta's, by direction."""
        found = {"input": self.input_audio_format, "output": self.output_audio_format}
        for direction in found:
            if stream := getattr(self.audio, direction, None):
                named = stream.format
                found[direction] = named.type if isinstance(named, Format) else named
        return {direction: name for direction, name in found.items() if name}


class Response(AudioSettings, frozen=True):
    id: str = ""
    status: str | None = None
    status_details: Status | None = None
    metadata: Json | None = None
    usage: Tokens | None = None


class Tool(Struct, frozen=True):
    name: str | None = None
    description: str | None = None
    parameters: Json | None = None


class Session(AudioSettings, frozen=True):
    model: str | None = None
    instructions: str | None = None
    tools: tuple[Tool, ...] | None = None
    expires_at: float | None = None
    output_modalities: tuple[str, ...] | None = None
    modalities: tuple[str, ...] | None = None
    """The beta's name for the same."""


class Frame(Struct, frozen=True):
    """A frame of either direction. Its `type` says which fields it has."""

    type: str
    event_id: str | None = None
    response_id: str | None = None
    item_id: str = ""
    delta: str = ""
    audio: str = ""
    transcript: str | None = None
    call_id: str = ""
    arguments: str = ""
    audio_start_ms: int = 0
    audio_end_ms: int = 0
    item: Item = Item()
    response: Response = Response()
    session: Session = Session()
    error: Problem | None = None


parse = msgspec.json.Decoder(Frame).decode


def frame(kind: str, **fields: object) -> str:
    return to_json({"type": kind, **fields})


def delete(item: str) -> str:
    return frame("conversation.item.delete", item_id=item)


def unbase64(text: str) -> bytes:
    return msgspec.convert(text, bytes)


def session_fields(
    voice: str | None, language: str | None, transcription_model: str, options: Json
) -> Json:
    """The session to ask for, but for its instructions and tools."""
    listening = {
        "turn_detection": {"type": "server_vad"},
        "transcription": {"model": transcription_model},
    }
    audio = {"input": listening, "output": {"voice": voice} if voice else {}}
    ours = merged({"type": "realtime", "audio": audio}, _REQUIRED)
    fields = merged(ours, options)
    if merged(fields, _REQUIRED) != fields:
        raise ConfigError(
            "options cannot set output_modalities, an audio format, "
            "create_response or interrupt_response, or switch turn_detection off"
        )
    heard = fields["audio"]["input"]["transcription"]
    if language and isinstance(heard, dict) and not heard.keys() & {"language", "languages"}:
        several = takes_languages(str(heard.get("model")))
        hint = {"languages": [language]} if several else {"language": language}
        return merged(fields, {"audio": {"input": {"transcription": hint}}})
    return fields
