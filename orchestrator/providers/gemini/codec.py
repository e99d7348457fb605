"""Gemini Live's frames, to and from commands and events. No I/O."""

from collections.abc import Iterator
from itertools import count, takewhile
from typing import Literal

import msgspec

from orchestrator.providers.gemini import frames
from orchestrator.providers.gemini.models import model_of
from orchestrator.providers.gemini.schemas import restored
from orchestrator.providers.gemini.setup import (
    Resumption,
    client_content,
    declarations,
    in_voice,
    setup_fields,
)
from orchestrator.providers.lifetimes import now
from orchestrator.providers.network.messages import (
    UNREADABLE,
    Json,
    Meaning,
    as_json,
    to_json,
    unreadable,
)
from orchestrator.providers.seeding import KnownCalls, marked, unmarked
from orchestrator.runtime.ports import (
    Ask,
    AudioEnd,
    Command,
    Image,
    Samples,
    Seed,
    Setup,
    ToolAnswer,
)
from turn_events.base import Input
from turn_events.inputs import (
    Cue,
    GenerationComplete,
    GoAway,
    ProviderInterrupted,
    SpeechEnded,
    SpeechStarted,
    TextChunk,
    Thinking,
    ToolCall,
    ToolDeclaration,
    ToolResult,
    ToolWithdrawn,
    TurnComplete,
    Usage,
    UserText,
    VideoFrame,
)

DEFAULT_MODEL = "gemini-3.1-flash-live-preview"
PICTURE_S = 10
"""An older picture no longer shows what a cue is about."""

CueChannel = Literal["client_content", "realtime_input"]

_NO_CONTENT = frames.ServerContent()
_MAX_REASON_CHARS = 64
# Shared by all codecs, so that a made-up id does not come again in a call that is taken up anew.
_call_numbers = count(1)


class GeminiCodec:
    """The codec of one call, or of one recording of a connection."""

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        *,
        voice: str | None = None,
        cue_channel: CueChannel = "client_content",
        options: Json | None = None,
    ) -> None:
        options = frames.camel_keys(options or {})
        self._model = model_of(model, options)
        self._fields = setup_fields(model, self._model, voice, options)
        self._cue_channel = cue_channel
        self._parameters: dict[str, Json] = {}
        self._picture: Json | None = None
        self._picture_at = 0.0
        self._text_source: Literal["transcript", "parts"] | None = None
        self._made_up_ids: dict[str, str] = {}
        self._history_is_next = False
        self.recorded_audio = True
        """Whether what `read_setup` has read asks for replies as audio."""
        self._resumption = Resumption(self._model)
        self._calls = KnownCalls()
        self._late_result_waits = False

    # Commands

    def encode(self, command: Command) -> list[str]:
        message: Json
        match command:
            case Samples():
                audio = {"data": command.pcm, "mimeType": f"audio/pcm;rate={command.rate}"}
                message = {"realtimeInput": {"audio": audio}}
            case Image():
                self._picture = {"data": command.data, "mimeType": command.mime_type}
                self._picture_at = now()
                message = {"realtimeInput": {"video": self._picture}}
            case AudioEnd():
                message = {"realtimeInput": {"audioStreamEnd": True}}
            case Ask() if command.text:
                lines = command.note and marked(command.note), command.said
                message = self._cue("\n".join(filter(None, lines)))
            case Ask() if self._late_result_waits:  # Speech and other results are answered unasked.
                self._late_result_waits = False
                message = client_content((), reply=True)
            case ToolAnswer() if command.call in self._calls.made:
                self._calls.made.remove(command.call)
                self._resumption.open_calls.pop(command.call, None)
                message = {"toolResponse": {"functionResponses": [self._answer(command)]}}
            case ToolAnswer():
                return self._late_answer(command)
            case Setup():
                message = self._set_up(command)
            case Seed():
                self._calls = KnownCalls(self._resumption.seed(command.history))
                return self._resumption.first_frames()
            case _:
                return []
        return [to_json(message)]

    def _set_up(self, setup: Setup) -> Json:
        fields = dict(in_voice(self._fields, setup.voice))
        if setup.instructions:
            fields["systemInstruction"] = {"role": "user", "parts": [{"text": setup.instructions}]}
        if declared := list(declarations(setup, self._model)):
            fields["tools"] = [{"functionDeclarations": declared}, *fields.get("tools", ())]
        self._parameters = {each["name"]: each.get("parameters", {}) for each in declared}
        if setup.fresh:
            self._picture = None
        self._calls = KnownCalls(self._resumption.begin(setup, fields))
        self._text_source, self._late_result_waits = None, False
        self._made_up_ids.clear()
        return {"setup": fields}

    def _cue(self, text: str) -> Json:
        self._late_result_waits = False
        if self._cue_channel == "realtime_input":
            return {"realtimeInput": {"text": text}}
        message = client_content([("user", text)], reply=True)
        picture, self._picture = self._picture, None
        if picture and now() - self._picture_at <= PICTURE_S:  # A text turn misses the video.
            message["clientContent"]["turns"][0]["parts"].insert(0, {"inlineData": picture})
        return message

    def _late_answer(self, answer: ToolAnswer) -> list[str]:
        """Even a resumed session has given up the turn that made the call."""
        self._late_result_waits |= not answer.silent
        note = self._calls.late_note(answer)
        return [to_json(client_content([("user", note)], reply=False))] if note else []

    def _answer(self, answer: ToolAnswer) -> Json:
        result = msgspec.Raw(as_json(answer.result))
        fields = {"name": answer.name, "response": {"error" if answer.failed else "output": result}}
        if self._made_up_ids.pop(answer.call, None) is None:
            fields["id"] = answer.call
        if answer.silent and self._model.lets_tools_choose:
            fields["scheduling"] = "SILENT"
        return fields

    # The server's frames

    def decode(self, frame: str | bytes) -> Meaning:
        try:
            return self._meaning(frames.parse_server(frame))
        except UNREADABLE as error:
            return [unreadable("Gemini", error)]

    def _meaning(self, message: frames.ServerFrame) -> Meaning:
        content = message.server_content or _NO_CONTENT
        out: Meaning = [*self._resumption.ready()] if message.setup_complete else []
        if message.session_resumption_update:
            self._resumption.update(message.session_resumption_update)
        if message.voice_activity:
            out += _activity(message.voice_activity)
        if (heard := content.interim_input_transcription) and heard.text:
            out.append(UserText(heard.text, final=False))
        if (heard := content.input_transcription) and heard.text:
            self._late_result_waits = False  # The reply to this speech takes it up.
            out.append(UserText(heard.text))
        if message.tool_call_cancellation:
            out += map(self._withdrawn, message.tool_call_cancellation.ids)
        if content.model_turn or content.output_transcription or message.tool_call:
            self._resumption.closing = False
        if content.interrupted:
            out.append(ProviderInterrupted())
        if (said := content.output_transcription) and said.text and self._text_from("transcript"):
            out.append(TextChunk(said.text))
        if content.model_turn:
            out += self._output(content.model_turn.parts)
        if message.tool_call:
            out += map(self._call, message.tool_call.function_calls)
        if content.generation_complete and not self._resumption.closing:
            out.append(GenerationComplete())
        if message.usage_metadata:
            out.append(_usage(message.usage_metadata))
        if content.turn_complete and self._resumption.closing:
            self._resumption.closing = False
        elif content.turn_complete:
            self._text_source = None
            out.append(_completion(content))
        if message.go_away:
            out.append(GoAway(frames.duration_ms(message.go_away.time_left) or 0))
        return out

    def _output(self, parts: tuple[frames.Part, ...]) -> Meaning:
        words: Meaning = []
        audio: Meaning = []
        for part in parts:
            if part.thought or part.executable_code:
                words.append(Thinking())
            elif part.inline_data and part.inline_data.data:
                try:
                    audio.append(frames.samples(part.inline_data, frames.REPLY_RATE))
                except frames.BadFrame as error:  # The rest of the frame may end the turn.
                    audio.append(unreadable("Gemini", error))
            elif part.text and self._text_from("parts"):
                words.append(TextChunk(part.text))
        return words + audio

    def _text_from(self, source: Literal["transcript", "parts"]) -> bool:
        """A turn's words may come both ways. The way that they come first is kept."""
        self._text_source = self._text_source or source
        return self._text_source == source

    def _call(self, call: frames.FunctionCall) -> ToolCall:
        if not (call_id := call.id):
            call_id = f"unnamed-{next(_call_numbers)}"
            self._made_up_ids[call_id] = call.name
        else:
            self._resumption.open_calls[call_id] = call.name
        self._calls.made.add(call_id)
        arguments = restored(call.args or {}, self._parameters.get(call.name, {}))
        return ToolCall(call_id, call.name, to_json(arguments))

    def _withdrawn(self, call: str) -> ToolWithdrawn:
        self._resumption.open_calls.pop(call, None)
        return ToolWithdrawn(call)

    # A client's recorded frames

    def read_setup(self, frame: str | bytes) -> tuple[str, Setup] | None:
        """The model's name and the set-up, if this is a readable `setup` frame."""
        try:
            setup = frames.parse_client(frame).setup
        except UNREADABLE:
            return None
        if setup is None:
            return None
        self._history_is_next = setup.history_config.initial_history_in_client_content
        asked_for = "".join(setup.generation_config.response_modalities)
        self.recorded_audio = asked_for.upper() != "TEXT"
        tools = [_declared(each) for tool in setup.tools for each in tool.function_declarations]
        instructions = _text_of(setup.system_instruction)
        return setup.model.rpartition("/")[2], Setup(instructions=instructions, tools=tuple(tools))

    def read_sent(self, frame: str | bytes) -> list[Input | Samples]:
        """What a client's frame means. Give it the frames of both directions in their order."""
        try:
            return self.read_client(frames.parse_client(frame))
        except UNREADABLE as error:
            return [unreadable("Gemini", error)]

    def read_client(self, message: frames.ClientFrame) -> list[Input | Samples]:
        """`read_sent` for a parsed frame. Bad media raises `BadFrame`."""
        if message.realtime_input:
            return list(_streamed(message.realtime_input))
        if message.tool_response:
            return [self._result(each) for each in message.tool_response.function_responses]
        if message.setup:
            self._history_is_next = message.setup.history_config.initial_history_in_client_content
        elif message.client_content and message.client_content.turn_complete:
            was_history, self._history_is_next = self._history_is_next, False
            if not was_history:
                return [Cue(_cue_text(message.client_content.turns), sent=True)]
        return []

    def _result(self, answer: frames.FunctionResponse) -> ToolResult:
        waiting = (call for call, name in self._made_up_ids.items() if name == answer.name)
        call = answer.id or next(waiting, answer.name)
        self._made_up_ids.pop(call, None)
        response = answer.response or {}
        wrapped = list(response) in (["output"], ["error"])
        result = to_json(next(iter(response.values())) if wrapped else response)
        failed = response.get("error") is not None
        return ToolResult(call, result, failed=failed, silent=answer.scheduling == "SILENT")


def _activity(activity: frames.VoiceActivity) -> Iterator[Input]:
    if activity.type == "ACTIVITY_START":
        yield SpeechStarted()
    elif activity.type == "ACTIVITY_END":
        yield SpeechEnded(frames.duration_ms(activity.audio_offset))


def _usage(usage: frames.UsageMetadata) -> Usage:
    output_tokens = usage.response_token_count or usage.candidates_token_count or 0
    cached = usage.cached_content_token_count or 0
    return Usage(usage.prompt_token_count or 0, output_tokens, cached_tokens=cached)


def _completion(content: frames.ServerContent) -> TurnComplete:
    why = (content.turn_complete_reason or "")[:_MAX_REASON_CHARS]
    return TurnComplete(
        in_progress=content.interaction_status == "IN_PROGRESS",
        why="" if why.endswith("UNSPECIFIED") else why,
    )


def _declared(function: frames.FunctionDeclaration) -> ToolDeclaration:
    if schema := function.parameters_json_schema or function.parameters:
        return ToolDeclaration(function.name, function.description, to_json(schema))
    return ToolDeclaration(function.name, function.description)


def _text_of(content: frames.Content) -> str:
    return "\n".join(part.text for part in content.parts if part.text)


def _cue_text(turns: tuple[frames.Content, ...]) -> str:
    """What follows the model's last turn. Anything before that is history."""
    latest = list(takewhile(lambda turn: turn.role != "model", reversed(turns)))
    return unmarked("\n".join(filter(None, map(_text_of, reversed(latest)))))


def _streamed(sent: frames.RealtimeInput) -> Iterator[Input | Samples]:
    if sent.activity_start:
        yield SpeechStarted()
    for blob in (sent.audio, sent.video, *sent.media_chunks):
        if blob and blob.mime_type.lower().startswith("audio/"):
            yield frames.samples(blob, frames.MIC_RATE)
        elif blob:
            yield VideoFrame(len(frames.unbase64(blob.data)), blob.mime_type)
    if sent.text:
        yield Cue(unmarked(sent.text), sent=True)
    if sent.activity_end:
        yield SpeechEnded()
