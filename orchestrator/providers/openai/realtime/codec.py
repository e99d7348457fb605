"""OpenAI Realtime's frames, to and from commands and events. No I/O."""

import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from itertools import chain
from math import inf
from typing import assert_never

from orchestrator.errors import ConfigError
from orchestrator.ledger.history import Message
from orchestrator.providers.lifetimes import now
from orchestrator.providers.network.messages import (
    UNREADABLE,
    Json,
    Meaning,
    as_json,
    merged,
    to_json,
    unreadable,
)
from orchestrator.providers.network.secrets import Scrub, scrubber
from orchestrator.providers.openai.protocol import SAMPLE_RATE, Problem, declare
from orchestrator.providers.openai.realtime import frames
from orchestrator.providers.openai.realtime.frames import DEFAULT_TRANSCRIPTION_MODEL, Frame
from orchestrator.providers.openai.realtime.replies import Replies
from orchestrator.providers.openai.realtime.speech import UserSpeech
from orchestrator.providers.seeding import KnownCalls, heard_text, recent
from orchestrator.runtime.ports import (
    Ask,
    AudioEnd,
    Cancel,
    Command,
    ForgetSpeech,
    Image,
    KeepHeard,
    Samples,
    Seed,
    Setup,
    ToolAnswer,
    Update,
)
from turn_events.base import Input
from turn_events.inputs import (
    Connected,
    Cue,
    Disconnected,
    Fault,
    GoAway,
    Interrupt,
    ToolDeclaration,
    ToolResult,
)

# Each is a race that was lost to the server, which had already done the same.
_HARMLESS = ("response_cancel_not_active", "input_audio_buffer_commit_empty")
_PCM_NAMES = ("audio/pcm", "pcm16")
_CONTEXT_ITEM = "context_"
WARNING_S = 300
"""How long before a session expires the search for a quiet moment to leave it begins."""


class OpenAIRealtimeCodec:
    """One call's codec. It writes the GA protocol, and also reads the beta's names."""

    def __init__(
        self,
        *,
        voice: str | None = None,
        language: str | None = None,
        transcription_model: str = DEFAULT_TRANSCRIPTION_MODEL,
        options: Json | None = None,
        scrub: Scrub | None = None,
    ) -> None:
        self._session = frames.session_fields(voice, language, transcription_model, options or {})
        self._scrub = scrub or scrubber()
        self._connected = False
        self._seed: list[str] = []
        self._calls = KnownCalls()
        self._not_pcm: set[str] = set()
        self._model = self._context_item = ""
        self._expires = inf
        self._recorded_cue: str | None = None
        self._recorded_modalities: tuple[str, ...] = ("audio",)
        self._recorded_format = _PCM_NAMES[0]
        self._replies = replies = Replies(self._scrub)
        self._speech = speech = UserSpeech()
        self._readers: dict[str, Callable[[Frame], Meaning]] = {
            "session.created": self._session_created,
            "session.updated": self._session_updated,
            "error": self._error,
            "response.created": self._response_created,
            "response.output_item.added": replies.item_added,
            "response.output_audio.delta": self._audio,
            "response.audio.delta": self._audio,
            "response.output_audio.done": replies.audio_done,
            "response.audio.done": replies.audio_done,
            "response.output_audio_transcript.delta": replies.text,
            "response.audio_transcript.delta": replies.text,
            "response.output_text.delta": replies.text,
            "response.text.delta": replies.text,
            "response.function_call_arguments.done": self._call,
            "response.done": replies.done,
            "input_audio_buffer.speech_started": speech.started,
            "input_audio_buffer.speech_stopped": speech.stopped,
            "input_audio_buffer.committed": speech.committed,
            "conversation.item.input_audio_transcription.delta": speech.partial,
            "conversation.item.input_audio_transcription.completed": speech.final,
            "conversation.item.input_audio_transcription.failed": self._not_transcribed,
        }

    def encode(self, command: Command) -> list[str]:
        match command:
            case Samples():
                self._speech.sent_bytes += len(command.pcm)
                return _append(command)
            case Setup():
                return [self._set_up(command)]
            case Update():
                return [
                    frames.frame("session.update", session={"type": "realtime", **_told(command)})
                ]
            case Ask():
                words = Message("system", command.note), Message("user", command.said)
                items = chain(self._swap_context(command), *map(_seeded, words))
                return [*items, self._replies.ask(command.request)]
            case Image(data, mime_type):
                url = f"data:{mime_type};base64,{b64encode(data).decode()}"
                return [_user_item(type="input_image", image_url=url)]
            case ToolAnswer() if command.call in self._calls.made:
                self._calls.made.remove(command.call)
                return [_output(command.call, command.result)]
            case ToolAnswer():
                return [*_seeded(Message("system", self._calls.late_note(command)))]
            case Cancel(request):
                return self._replies.cancel(request)
            case KeepHeard(request, heard_bytes):
                return self._replies.keep_heard(request, heard_bytes)
            case ForgetSpeech(audio_ms):
                return self._speech.forget(audio_ms)
            case AudioEnd():
                return self._speech.end()
            case Seed():  # Its output has ids, so it never has to switch.
                return []
        assert_never(command)

    def _swap_context(self, ask: Ask) -> Iterator[str]:
        """The conversation holds only the latest request's."""
        if self._context_item:
            yield frames.delete(self._context_item)
        self._context_item = f"{_CONTEXT_ITEM}{ask.request}" if ask.context else ""
        if ask.context:
            part = {"type": "input_text", "text": ask.context}
            yield _item(id=self._context_item, type="message", role="system", content=[part])

    def _set_up(self, setup: Setup) -> str:
        history = recent(setup.history)
        self._seed = [frame for message in history for frame in _seeded(message)]
        self._calls = KnownCalls(history)
        self._context_item = ""
        self._connected = False
        self._replies.reset()
        self._speech.reset()
        voice = {"audio": {"output": {"voice": setup.voice}}} if setup.voice else {}
        session = merged(self._session, voice) | _told(setup)
        return frames.frame("session.update", session=session)

    def decode(self, frame: str | bytes) -> Meaning:
        try:
            parsed = frames.parse(frame)
            read = self._readers.get(parsed.type)
            meaning = read(parsed) if read else []
        except UNREADABLE as error:
            return [unreadable("OpenAI", error)]
        if self._expires < inf and (left_s := self._expires - now()) <= WARNING_S:
            self._expires = inf
            return [*meaning, GoAway(max(0, round(left_s * 1000)))]
        return meaning

    def read_setup(self, frame: str | bytes) -> tuple[str, Setup] | None:
        """The model's name and the set-up, if this is a readable `session.update`.

        The name is mostly in the server's `session.created`: pass that here or to `decode` first.
        """
        try:
            parsed = frames.parse(frame)
        except UNREADABLE:
            return None
        session = parsed.session
        self._model = session.model or self._model
        if parsed.type != "session.update":
            return None
        modalities = session.output_modalities or session.modalities
        self._recorded_modalities = modalities or self._recorded_modalities
        self._recorded_format = session.formats().get("output", self._recorded_format)
        tools = tuple(_declared(tool) for tool in session.tools or () if tool.name)
        return self._model, Setup(instructions=session.instructions or "", tools=tools)

    @property
    def recorded_audio(self) -> bool:
        """Whether what `read_setup` has read asks for replies as audio that can be read."""
        return "audio" in self._recorded_modalities and self._recorded_format in _PCM_NAMES

    def read_sent(self, frame: str | bytes) -> Sequence[Input | Samples | KeepHeard]:
        """What a client's frame means. Give it the frames of both directions in their order."""
        try:
            parsed = frames.parse(frame)
            if parsed.type == "input_audio_buffer.append" and "input" not in self._not_pcm:
                return [Samples(frames.unbase64(parsed.audio), SAMPLE_RATE)]
        except UNREADABLE as error:
            return [unreadable("OpenAI", error)]
        match parsed.type:
            case "session.update":
                return [*self._check_formats(parsed.session)]
            case "conversation.item.create":
                return self._read_sent_item(parsed.item)
            case "response.create":
                cue, self._recorded_cue = self._recorded_cue, None
                return [] if cue is None else [Cue(cue, sent=True)]
            case "response.cancel":
                return [Interrupt()]
            case "conversation.item.truncate":
                return self._replies.truncated(parsed)
        return []

    def _read_sent_item(self, item: frames.Item) -> list[Input | Samples]:
        if item.type == "function_call_output":
            return [ToolResult(item.call_id or "", as_json(item.output or ""))]
        texts = [part.text for part in item.content or () if part.text]
        is_context = (item.id or "").startswith(_CONTEXT_ITEM)
        if texts and item.role in ("user", "system") and not is_context:
            self._recorded_cue = "\n".join(texts)
        return []

    def _session_created(self, frame: Frame) -> Meaning:
        self._model = frame.session.model or ""
        # A time that is already near is a recording's, or shows that a clock is wrong.
        left_s = (frame.session.expires_at or 0) - time.time()
        self._expires = now() + left_s if left_s > 2 * WARNING_S else inf
        # Its formats are out of date if the client has already asked for others.
        return [] if self._not_pcm else [*self._check_formats(frame.session)]

    def _session_updated(self, frame: Frame) -> Meaning:
        meaning: Meaning = [] if self._connected else [*self._seed, Connected()]
        self._connected, self._seed = True, []
        return [*meaning, *self._check_formats(frame.session)]

    def _response_created(self, frame: Frame) -> Meaning:
        return [*self._check_formats(frame.response), *self._replies.created(frame)]

    def _check_formats(self, settings: frames.AudioSettings) -> Iterator[Fault]:
        """A recording of a telephone call is mostly G.711, which would pass for noisy PCM."""
        for direction, name in settings.formats().items():
            if name in _PCM_NAMES:
                self._not_pcm.discard(direction)
            elif direction not in self._not_pcm:
                self._not_pcm.add(direction)
                detail = f"the {direction} audio is {name}, and is left out: only PCM16 can be read"
                yield Fault("frame", self._scrub(detail))

    def _audio(self, frame: Frame) -> Meaning:
        return [] if "output" in self._not_pcm else self._replies.audio(frame)

    def _call(self, frame: Frame) -> Meaning:
        self._calls.made.add(frame.call_id)
        return self._replies.call(frame)

    def _error(self, frame: Frame) -> Meaning:
        problem = frame.error or Problem()
        if problem.code in _HARMLESS:
            return []
        if not self._connected:
            detail = self._scrub(f"OpenAI refused the session: {problem.detail}")
            return [Disconnected(problem.failure, detail)]
        meaning = self._replies.refused(problem)
        return [Fault("provider", self._scrub(problem.detail))] if meaning is None else meaning

    def _not_transcribed(self, frame: Frame) -> Meaning:
        detail = self._scrub(f"transcription failed: {(frame.error or Problem()).detail}")
        return [Fault("provider", detail), *self._speech.final(frame)]


def _append(samples: Samples) -> list[str]:
    if samples.rate != SAMPLE_RATE:
        raise ConfigError(
            f"OpenAI Realtime takes microphone audio at {SAMPLE_RATE} Hz only, "
            f"not {samples.rate} Hz: resample it first"
        )
    return [frames.frame("input_audio_buffer.append", audio=samples.pcm)] if samples.pcm else []


def _item(**item: object) -> str:
    return frames.frame("conversation.item.create", item=item)


def _told(command: Setup | Update) -> Json:
    tools = [{"type": "function", **declare(tool)} for tool in command.tools]
    return {"instructions": command.instructions, "tools": tools}


def _user_item(**part: str) -> str:
    return _item(type="message", role="user", content=[part])


def _output(call: str, result: str) -> str:
    return _item(type="function_call_output", call_id=call, output=result)


def _seeded(message: Message) -> Iterator[str]:
    if message.role == "tool":
        yield _output(_short(message.call), message.text)
    elif message.text:
        kind = "input_text" if message.is_prompt else "output_text"
        part = {"type": kind, "text": heard_text(message)}
        yield _item(type="message", role=message.role, content=[part])
    for call in message.calls:
        yield _item(
            type="function_call",
            call_id=_short(call.call),
            name=call.name,
            arguments=call.arguments,
        )


def _short(call: str) -> str:
    """Another provider's ids may be longer than the service takes."""
    most = frames.MAX_CALL_ID_CHARS
    return call if len(call) <= most else sha256(call.encode()).hexdigest()[:most]


def _declared(tool: frames.Tool) -> ToolDeclaration:
    schema = tool.parameters or {"type": "object", "properties": {}}
    return ToolDeclaration(tool.name or "", tool.description or "", to_json(schema))
