"""The frames of Gemini Live, as far as they are read, and the small formats inside them."""

import re
from typing import Any

import msgspec
from msgspec import Struct, field

from orchestrator.runtime.ports import Samples
from turn_events.base import Count, Rate

MIC_RATE = 16_000
REPLY_RATE = 24_000

# The keys under these fields are the user's own, not the protocol's.
_FREE_FORM = {"args", "labels", "parameters", "parametersJsonSchema", "properties", "response"}
_STANDARD_ALPHABET = str.maketrans("-_", "+/")
_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)s")


class BadFrame(msgspec.DecodeError):
    """Its message quotes nothing from the frame."""


class Object(Struct, rename="camel"):
    pass


class Blob(Object):
    data: str = ""
    mime_type: str = "audio/pcm"


class Part(Object):
    inline_data: Blob | None = None
    text: str | None = None
    thought: bool | None = None
    executable_code: Object | None = None


class Content(Object):
    parts: tuple[Part, ...] = ()
    role: str | None = None


# From the server


class Transcription(Object):
    text: str | None = None


class ServerContent(Object):
    model_turn: Content | None = None
    output_transcription: Transcription | None = None
    input_transcription: Transcription | None = None
    interim_input_transcription: Transcription | None = None
    interrupted: bool | None = None
    generation_complete: bool | None = None
    turn_complete: bool | None = None
    turn_complete_reason: str | None = None
    interaction_status: str | None = None


class UsageMetadata(Object):
    prompt_token_count: Count | None = None
    cached_content_token_count: Count | None = None
    response_token_count: Count | None = None
    candidates_token_count: Count | None = None


class FunctionCall(Object):
    name: str
    id: str | None = None
    args: dict[str, Any] | None = None


class FunctionCalls(Object):
    function_calls: tuple[FunctionCall, ...] = ()


class Cancellation(Object):
    ids: tuple[str, ...] = ()


class VoiceActivity(Object):
    type: str | None = None
    audio_offset: str | None = None


class Farewell(Object):
    time_left: str | None = None


class ResumptionUpdate(Object):
    new_handle: str | None = None
    resumable: bool | None = None


class ServerFrame(Object):
    server_content: ServerContent | None = None
    usage_metadata: UsageMetadata | None = None
    setup_complete: Object | None = None
    tool_call: FunctionCalls | None = None
    tool_call_cancellation: Cancellation | None = None
    voice_activity: VoiceActivity | None = None
    go_away: Farewell | None = None
    session_resumption_update: ResumptionUpdate | None = None


# From the client


class FunctionDeclaration(Object):
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None
    parameters_json_schema: dict[str, Any] | None = None
    behavior: str | None = None


class Tool(Object):
    function_declarations: tuple[FunctionDeclaration, ...] = ()


class HistoryConfig(Object):
    initial_history_in_client_content: bool = False


class ResumptionConfig(Object):
    handle: str = ""


class GenerationConfig(Object):
    response_modalities: tuple[str, ...] | str = ()


class ClientSetup(Object):
    model: str = ""
    generation_config: GenerationConfig = field(default_factory=GenerationConfig)
    system_instruction: Content = field(default_factory=Content)
    tools: tuple[Tool, ...] = ()
    history_config: HistoryConfig = field(default_factory=HistoryConfig)
    session_resumption: ResumptionConfig | None = None


class ClientContent(Object):
    turns: tuple[Content, ...] = ()
    turn_complete: bool = False


class RealtimeInput(Object):
    audio: Blob | None = None
    video: Blob | None = None
    media_chunks: tuple[Blob, ...] = ()
    text: str | None = None
    activity_start: Object | None = None
    activity_end: Object | None = None
    audio_stream_end: bool = False


class FunctionResponse(Object):
    id: str | None = None
    name: str = ""
    response: dict[str, Any] | None = None
    scheduling: str | None = None


class ToolResponse(Object):
    function_responses: tuple[FunctionResponse, ...] = ()


class ClientFrame(Object):
    setup: ClientSetup | None = None
    client_content: ClientContent | None = None
    realtime_input: RealtimeInput | None = None
    tool_response: ToolResponse | None = None


parse_server = msgspec.json.Decoder(ServerFrame).decode


def parse_client(frame: str | bytes) -> ClientFrame:
    return msgspec.convert(camel_keys(msgspec.json.decode(frame)), ClientFrame)


def camel_keys(value: Any) -> Any:
    """Clients may spell each field in snake case or in camel case."""
    if isinstance(value, list | tuple):
        return [camel_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = ((_camel(key), item) for key, item in value.items())
    return {key: item if key in _FREE_FORM else camel_keys(item) for key, item in fields}


def _camel(key: str) -> str:
    first, *rest = key.split("_")
    return first + "".join(word.capitalize() for word in rest)


def unbase64(data: str) -> bytes:
    """Either alphabet, padded or not."""
    try:
        return msgspec.convert(data, bytes)
    except msgspec.ValidationError:
        standard = data.translate(_STANDARD_ALPHABET) + "=" * (-len(data) % 4)
    try:
        return msgspec.convert(standard, bytes)
    except msgspec.ValidationError:
        raise BadFrame("its media is not valid base64") from None


def samples(blob: Blob, default_rate: int) -> Samples:
    return Samples(unbase64(blob.data), _pcm_rate(blob.mime_type[:100]) or default_rate)


def _pcm_rate(mime_type: str) -> int | None:
    kind, *parameters = mime_type.lower().replace(" ", "").split(";")
    if kind != "audio/pcm":
        raise BadFrame("its media is not audio/pcm")
    rate = next((each[5:] for each in parameters if each.startswith("rate=")), None)
    try:
        return None if rate is None else int(msgspec.convert(rate, Rate, strict=False))
    except msgspec.ValidationError:
        raise BadFrame("its sample rate is not a number from 1000 to 384000") from None


def duration_ms(duration: str | None) -> int | None:
    """From the form "1.5s"."""
    found = _DURATION.fullmatch(duration or "")
    return round(float(found[1]) * 1000) if found else None
