"""A simulated OpenAI Realtime server, on a loopback WebSocket or in memory."""

import time
from collections.abc import Callable, Sequence

import anyio
import msgspec

from orchestrator.providers.network.messages import UNREADABLE, Json
from orchestrator.providers.openai.realtime import OpenAIRealtime, frames
from orchestrator.providers.openai.realtime.frames import BYTES_PER_MS, Frame
from orchestrator.providers.openai.realtime.replies import BUSY
from orchestrator.testing.openai_realtime.conversation import Conversation, Item, Reply, Response
from orchestrator.testing.script import HEARD, Script, tokens, transcript
from orchestrator.testing.servers.websocket import (
    END_OF_SPEECH_MS,
    Close,
    Peer,
    SimulatedServer,
    holds_speech,
)

__all__ = ["Reply", "SimulatedRealtime"]

TRANSCRIPT_MS = 200

_TRANSCRIPTION = "conversation.item.input_audio_transcription"


class SimulatedRealtime(SimulatedServer[OpenAIRealtime]):
    """Answers each `response.create`. A connection's reply number n speaks `voice(n, ...)`.

    `replies` is a function of the last text in the conversation, or a sequence whose last reply is
    repeated. `heard` holds the transcripts of spoken turns, likewise repeated; `None` is one that
    fails. Each connection adds to `conversations`, and expires at the age of `lifetime_ms`.

    `conversation.items` is the history that the model would see, and `conversation.seeded` is
    the part of it that was sent as history.
    """

    provider_type = OpenAIRealtime
    provider_defaults = {"model": "simulated"}  # noqa: RUF012
    base_path = "/v1"

    def __init__(
        self,
        replies: Sequence[Reply] | Callable[[str], Reply] = (),
        *,
        heard: str | Sequence[str | None] = HEARD,
        lifetime_ms: int | None = None,
        api_key: str | None = None,
    ) -> None:
        super().__init__(api_key)
        self.replies = Script(replies, Reply())
        self.heard = heard
        self.lifetime_ms = lifetime_ms
        self.conversations: list[Conversation] = []

    @property
    def conversation(self) -> Conversation:
        """What the server holds for its latest connection."""
        return self.conversations[-1]

    async def _converse(self, peer: Peer) -> Close:
        self.conversations.append(Conversation(len(self.conversations) + 1))
        session = _Session(self, peer)
        peer.tasks.start_soon(session.write)
        with anyio.move_on_after(None if self.lifetime_ms is None else self.lifetime_ms / 1000):
            while True:
                session.receive(await peer.recv())
        return 1001, "The session expired."


class _Refused(Exception):
    """Holds an error's code and message."""


class _Session:
    """Its voice detector reports speech, but never starts or cuts a response by itself."""

    def __init__(self, server: SimulatedRealtime, peer: Peer) -> None:
        self._server = server
        self._peer = peer
        self._conversation = server.conversation
        self._emit = server.conversation.emit
        self._response: Response | None = None
        self._responses = self._scripted = self._utterances = 0
        self._speech: Item | None = None
        self._speech_began_ms = self._last_loud_ms = 0
        self._handlers: dict[str, Callable[[Frame], None]] = {
            "session.update": self._update,
            "input_audio_buffer.append": self._hear,
            "input_audio_buffer.commit": self._commit,
            "conversation.item.create": self._create_item,
            "conversation.item.truncate": self._truncate,
            "conversation.item.delete": self._delete,
            "response.create": self._respond,
            "response.cancel": self._cancel,
        }
        session: Json = {"type": "realtime", "model": "simulated"}
        if server.lifetime_ms is not None:
            session["expires_at"] = int(time.time() + server.lifetime_ms / 1000)
        self._emit("session.created", session=session)

    def receive(self, text: str | bytes) -> None:
        try:
            frame = frames.parse(text)
            if frame.type != "input_audio_buffer.append":
                self._conversation.received.append(msgspec.json.decode(text))
        except UNREADABLE:
            self._refuse(None, "invalid_json", "The frame is not a readable event.")
            return
        try:
            self._handlers.get(frame.type, _unknown)(frame)
        except _Refused as refusal:
            self._refuse(frame.event_id, *refusal.args)

    async def write(self) -> None:
        while True:
            await self._peer.send(await self._conversation.outbox.get())

    def _refuse(self, event_id: str | None, code: str, message: str) -> None:
        self._conversation.errors.append(code)
        error = {"type": "invalid_request_error", "code": code, "message": message}
        self._emit("error", error={**error, "event_id": event_id})

    def _sent(self, field: str) -> Json:
        """An object of the frame being handled, whole."""
        return dict(self._conversation.received[-1].get(field, {}))

    def _update(self, _: Frame) -> None:
        self._emit("session.updated", session={"type": "realtime", **self._sent("session")})

    def _create_item(self, frame: Frame) -> None:
        if len(frame.item.call_id or "") > frames.MAX_CALL_ID_CHARS:
            raise _Refused("string_above_max_length", "The call_id is too long.")
        sent, conversation = frame.item, self._conversation
        item = Item(sent.id or conversation.new_id("item"), "output", call=sent.call_id or "")
        if sent.type == "function_call_output":
            if not any(
                each.role == "call" and each.call == item.call for each in conversation.items
            ):
                raise _Refused("invalid_tool_call_id", "The conversation has no such call.")
            item.text = sent.output or ""
        elif sent.type == "function_call":
            item.role, item.text = "call", sent.arguments or ""
        elif sent.role in ("user", "assistant", "system"):
            if sent.role == "system" and any(p.type != "input_text" for p in sent.content or ()):
                raise _Refused("invalid_value", "A system message takes only input_text.")
            item.role, item.text = sent.role, "".join(p.text or "" for p in sent.content or ())
        else:
            raise _Refused("invalid_value", "The item is not a message, a call or its output.")
        item.seeded = not (self._responses or self._utterances)
        conversation.add(item, self._sent("item"))

    def _find(self, frame: Frame) -> Item:
        for item in self._conversation.items:
            if item.id == frame.item_id:
                return item
        raise _Refused("item_not_found", "The conversation has no such item.")

    def _truncate(self, frame: Frame) -> None:
        item, end_ms = self._find(frame), frame.audio_end_ms
        if item.role != "assistant" or not item.audio_ms:
            raise _Refused("unsupported_content_type", "Only the model's audio can be truncated.")
        if not 0 <= end_ms <= item.audio_ms:
            message = f"The audio of {item.audio_ms} ms is already shorter than {end_ms} ms."
            raise _Refused("invalid_value", message)
        item.text, item.audio_ms, item.truncated = "", end_ms, True
        place = {"item_id": item.id, "content_index": 0, "audio_end_ms": end_ms}
        self._emit("conversation.item.truncated", **place)

    def _delete(self, frame: Frame) -> None:
        self._conversation.items.remove(self._find(frame))
        self._emit("conversation.item.deleted", item_id=frame.item_id)

    def _respond(self, frame: Frame) -> None:
        if self._response and not self._response.done:
            raise _Refused(BUSY, "The conversation already has a response in progress.")
        self._responses += 1
        reply, metadata = self._next_reply(), frame.response.metadata
        self._response = Response(self._conversation, reply, self._responses, metadata)
        self._peer.tasks.start_soon(self._response.play)

    def _next_reply(self) -> Reply:
        conversation = self._conversation
        prompts = (item for item in reversed(conversation.items) if item.role != "assistant")
        prompt = next(prompts, Item("", ""))
        if (
            self._responses == 1
            and prompt.role in ("user", "system")
            and prompt is conversation.items[-1]
        ):
            prompt.seeded = False  # It is the first cue.
        if prompt.role == "output" and (then := conversation.follow_ups.pop(prompt.call, None)):
            return then(prompt.text)
        self._scripted += 1
        return self._server.replies.entry(self._scripted, prompt.text)

    def _cancel(self, frame: Frame) -> None:
        response = self._response
        if response is None or response.done or frame.response_id not in (None, response.id):
            raise _Refused("response_cancel_not_active", "There is no response to cancel.")
        response.cancelled.set()

    def _hear(self, frame: Frame) -> None:
        try:
            pcm = frames.unbase64(frame.audio)
        except msgspec.ValidationError:
            raise _Refused("invalid_value", "The audio is not base64.") from None
        conversation = self._conversation
        began_ms = conversation.mic_bytes // BYTES_PER_MS
        conversation.mic_bytes += len(pcm)
        now_ms = conversation.mic_bytes // BYTES_PER_MS
        if holds_speech(pcm):
            self._last_loud_ms = now_ms
            if self._speech is None:
                self._speech = Item(conversation.new_id("item"), "user")
                self._speech_began_ms = began_ms
                place = {"item_id": self._speech.id, "audio_start_ms": began_ms}
                self._emit("input_audio_buffer.speech_started", **place)
        elif self._speech and now_ms - self._last_loud_ms >= END_OF_SPEECH_MS:
            place = {"item_id": self._speech.id, "audio_end_ms": now_ms}
            self._emit("input_audio_buffer.speech_stopped", **place)
            self._commit(frame)

    def _commit(self, _: Frame) -> None:
        item, self._speech = self._speech, None
        if item is None:
            raise _Refused("input_audio_buffer_commit_empty", "The buffer holds no speech.")
        self._utterances += 1
        heard = transcript(self._server.heard, self._utterances)
        # The model has the words as soon as it has the audio, ahead of the transcript.
        item.text, item.audio_ms = heard or "", self._last_loud_ms - self._speech_began_ms
        self._emit("input_audio_buffer.committed", item_id=item.id)
        shown = {"type": "message", "role": "user", "content": [{"type": "input_audio"}]}
        self._conversation.add(item, shown)
        self._peer.tasks.start_soon(self._transcribe, item, heard)

    async def _transcribe(self, item: Item, heard: str | None) -> None:
        await anyio.sleep(TRANSCRIPT_MS / 1000)
        place = {"item_id": item.id, "content_index": 0}
        if heard is None:
            self._emit(f"{_TRANSCRIPTION}.failed", **place, error={"message": "It was not clear."})
            return
        for token in tokens(heard):
            self._emit(f"{_TRANSCRIPTION}.delta", **place, delta=token)
        usage = {"type": "duration", "seconds": item.audio_ms / 1000}
        self._emit(f"{_TRANSCRIPTION}.completed", **place, transcript=heard, usage=usage)


def _unknown(_: Frame) -> None:
    raise _Refused("invalid_value", "This type of event is not simulated.")
