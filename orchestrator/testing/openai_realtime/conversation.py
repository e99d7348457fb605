"""A simulated OpenAI Realtime conversation, and the responses that write to it."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import count
from typing import Literal

import anyio
from msgspec import Struct

from orchestrator.providers.network.messages import Json, arguments_text
from orchestrator.providers.openai.realtime import frames
from orchestrator.testing.script import ToolUse, check_timing, in_chunks
from orchestrator.testing.servers.websocket import call_prefix
from orchestrator.testing.voice import BYTES_PER_MS, voice


class Reply(Struct, frozen=True):
    """One response. Times count from `response.create`.

    A timing that cannot be played raises `ConfigError`.
    """

    text: str | Sequence[str] = "Hello there."
    """What it says: several texts make several items, and an empty one makes none."""
    audio_ms: int = 1200
    """The length of each item."""
    first_audio_ms: int = 400
    chunk_ms: int = 40
    speed: float = 4.0
    """How much faster than real time the audio is delivered."""
    tools: Sequence[ToolUse] = ()
    """Calls that follow the speech."""
    status: Literal["completed", "incomplete", "failed"] = "completed"
    after_cancel: int = 2
    """How many more chunks are sent after `response.cancel`."""
    mark: int | None = None
    """The mark of its voice, in place of the reply's number."""
    then: "Callable[[str], Reply] | None" = None
    """Given the JSON result of one of `tools`, the next reply. It takes no entry of the script."""

    def __post_init__(self) -> None:
        check_timing(self, "chunk_ms", "speed")


class Item(Struct):
    """An entry of the server's history. For a call, `text` holds its arguments."""

    id: str
    role: str
    """A message's role, or "call" or "output" for the two halves of a tool's use."""
    text: str = ""
    audio_ms: int = 0
    truncated: bool = False
    """As on the real service, a truncated item keeps its audio and loses its text."""
    call: str = ""
    seeded: bool = False


class Conversation:
    """`items` is the history, `received` the client's frames but for audio, `errors` the codes."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.items: list[Item] = []
        self.follow_ups: dict[str, Callable[[str], Reply]] = {}
        self.received: list[Json] = []
        self.errors: list[str] = []
        self.mic_bytes = 0
        # An anyio stream would pass the turn at each frame, and so change their timing.
        self.outbox: asyncio.Queue[str] = asyncio.Queue()
        self._ids = count(1)

    @property
    def seeded(self) -> list[Item]:
        """The items that were sent as history, straight after the session was set up."""
        return [item for item in self.items if item.seeded]

    def new_id(self, kind: str) -> str:
        return f"{kind}_{next(self._ids)}"

    def emit(self, kind: str, **fields: object) -> None:
        self.outbox.put_nowait(frames.frame(kind, event_id=self.new_id("event"), **fields))

    def add(self, item: Item, shown: Json) -> None:
        self.items.append(item)
        self.emit("conversation.item.added", item={**shown, "id": item.id})


class Response:
    """Plays reply `number` into a conversation."""

    def __init__(
        self, conversation: Conversation, reply: Reply, number: int, metadata: Json | None
    ) -> None:
        self.id = conversation.new_id("resp")
        self.done = False
        self.cancelled = anyio.Event()
        self._conversation = conversation
        self._reply = reply
        self._number = number
        self._head = {"id": self.id, "object": "realtime.response", "metadata": metadata}
        self._output: list[Json] = []
        self._chunks = 0
        self._spare_chunks = reply.after_cancel
        conversation.emit("response.created", response={**self._head, "status": "in_progress"})

    async def play(self) -> None:
        reply = self._reply
        texts = [reply.text] if isinstance(reply.text, str) else reply.text
        if not any(texts):
            await self._wait(reply.first_audio_ms)
        for text in filter(None, texts):
            if not self._output or not self._has_stopped():
                await self._speak(text)
        for index, (name, arguments) in enumerate(() if self.cancelled.is_set() else reply.tools):
            call = f"{call_prefix(self._conversation.number)}-{self._number}-{index}"
            self._call(call, name, arguments_text(arguments))
        self._finish()

    async def _speak(self, text: str) -> None:
        reply, emit = self._reply, self._conversation.emit
        item = Item(self._conversation.new_id("item"), "assistant")
        place = self._open(item, {"type": "message", "role": "assistant", "content": []})
        place["content_index"] = 0
        pcm = voice(reply.mark or self._number, reply.audio_ms)
        for said, audio in in_chunks(text, pcm, reply.chunk_ms):
            await self._wait(reply.chunk_ms / reply.speed if self._chunks else reply.first_audio_ms)
            if self._has_stopped():
                break
            self._chunks += 1
            self._spare_chunks -= self.cancelled.is_set()
            if said:
                emit("response.output_audio_transcript.delta", **place, delta=said)
            if audio:
                emit("response.output_audio.delta", **place, delta=audio)
            if not item.truncated:
                item.text += said
                item.audio_ms += len(audio) // BYTES_PER_MS
        emit("response.output_audio.done", **place)
        emit("response.output_audio_transcript.done", **place, transcript=item.text)
        self._close(content=[{"type": "output_audio", "transcript": item.text}])

    def _call(self, call: str, name: str, arguments: str) -> None:
        item = Item(self._conversation.new_id("item"), "call", arguments, call=call)
        if self._reply.then:
            self._conversation.follow_ups[call] = self._reply.then
        named = {"call_id": call, "name": name}
        place = self._open(item, {"type": "function_call", **named, "arguments": ""})
        done = "response.function_call_arguments.done"
        self._conversation.emit(done, **place, **named, arguments=arguments)
        self._close(arguments=arguments)

    def _open(self, item: Item, shown: Json) -> Json:
        shown = {**shown, "id": item.id, "status": "in_progress"}
        place = {"response_id": self.id, "output_index": len(self._output)}
        self._output.append(shown)
        self._conversation.emit("response.output_item.added", **place, item=shown)
        self._conversation.add(item, shown)
        return {**place, "item_id": item.id}

    def _close(self, **fields: object) -> None:
        shown = self._output[-1]
        shown.update(fields, status="incomplete" if self.cancelled.is_set() else "completed")
        place = {"response_id": self.id, "output_index": len(self._output) - 1}
        self._conversation.emit("conversation.item.done", item=shown)
        self._conversation.emit("response.output_item.done", **place, item=shown)

    def _finish(self) -> None:
        status = "cancelled" if self.cancelled.is_set() else self._reply.status
        details = {
            "cancelled": {"type": status, "reason": "client_cancelled"},
            "incomplete": {"type": status, "reason": "max_output_tokens"},
            "failed": {"type": status, "error": {"type": "server_error"}},
        }
        usage = {"input_tokens": len(self._conversation.items), "output_tokens": self._chunks}
        ending = {"status": status, "status_details": details.get(status), "usage": usage}
        self.done = True
        response = {**self._head, **ending, "output": self._output}
        self._conversation.emit("response.done", response=response)

    def _has_stopped(self) -> bool:
        return self.cancelled.is_set() and (self._spare_chunks <= 0 or not self._chunks)

    async def _wait(self, ms: float) -> None:
        """A cancel ends only the wait for the first output: later chunks are on their way."""
        if self._chunks:
            await anyio.sleep(ms / 1000)
            return
        with anyio.move_on_after(ms / 1000):
            await self.cancelled.wait()
