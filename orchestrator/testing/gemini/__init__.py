"""A simulated Gemini Live server, on a loopback WebSocket or in memory."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain, count
from typing import Literal

import anyio
import msgspec
from anyio.lowlevel import checkpoint_if_cancelled
from msgspec import Struct

from orchestrator.errors import ConfigError
from orchestrator.providers.gemini import Gemini, GeminiCodec, frames
from orchestrator.providers.network.messages import UNREADABLE, Json
from orchestrator.providers.seeding import unmarked
from orchestrator.runtime.ports import Samples
from orchestrator.testing.gemini.replies import Reply, script, turn_complete
from orchestrator.testing.gemini.rules import Rules
from orchestrator.testing.script import HEARD, Script, transcript
from orchestrator.testing.servers.websocket import (
    END_OF_SPEECH_MS,
    Close,
    Handshake,
    Peer,
    SimulatedServer,
    call_prefix,
    holds_speech,
)
from turn_events.inputs import Cue, ToolResult, VideoFrame

__all__ = ["Reply", "SimulatedGemini"]

BAD_REQUEST = 1007
VIDEO_LAG_S = 1.5
"""A text turn does not see a video frame that is newer than this."""

_TIME_IS_UP: Close = (1008, "The session duration ran out.")
_NOTHING_TO_SAY = Reply("", silent=True, first_audio_ms=0)
_SETUP_FIELDS = {
    "avatarConfig",
    "contextWindowCompression",
    "explicitVadSignal",
    "generationConfig",
    "historyConfig",
    "inputAudioTranscription",
    "labels",
    "model",
    "outputAudioTranscription",
    "proactivity",
    "realtimeInputConfig",
    "safetySettings",
    "sessionResumption",
    "systemInstruction",
    "tools",
}


class ReceivedCue(Struct, frozen=True):
    """`at` is the loop's time in seconds. `picture` is the newest one that the model saw."""

    text: str
    at: float
    picture: bytes | None = None


class Conversation(Struct):
    """What the model knows, as `(role, text)`. It goes on through resumed connections."""

    number: int
    turns: list[tuple[str, str]] = []
    seeded: list[tuple[str, str]] = []
    """The turns that were sent as history, straight after the setup."""
    replies: int = 0
    utterances: int = 0
    open_calls: set[str] = set()
    connected: bool = True
    beside: "list[Conversation]" = []
    """Those that were connected as it began. It may take over from one of them."""

    def take_over(self) -> None:
        """Go on counting from the conversation that `seeded` comes from."""
        seeded = set(self.seeded)
        shared = [(len(seeded.intersection(it.turns)), it.number, it) for it in self.beside]
        if shared and max(shared)[0]:
            source = max(shared)[2]
            self.replies, self.utterances = source.replies, source.utterances
        self.beside = []


class SimulatedGemini(SimulatedServer[Gemini]):
    """Answers cues and spoken turns. A conversation's reply number n speaks `voice(n, ...)`.

    The count goes on where a flush moves a conversation to another connection.

    `replies` is a function of the cue's text, or a sequence whose last reply is repeated. `heard`
    holds the transcripts of spoken turns, likewise repeated. A connection is closed at the age of
    `lifetime_ms`, with a `goAway` `go_away_ms` before that unless it is 0.

    With `second_cue="cut"`, a cue stops a reply whose `turnComplete` has not been sent. With
    `"queue"` it waits. Replies never overlap. Loud microphone audio cuts a reply, and is answered
    after 500 ms of quiet or at `audioStreamEnd`. Manual activity signals are not simulated. A cue's
    `picture` is an image in the cue, or video that is at least 1.5 s older.

    It behaves as the model that the setup names, and closes with 1007 over a bad setup, a wrong
    key, an unknown handle, or history sent into a resumed session. A handle comes after the setup
    and after each finished reply, and any known one resumes the whole conversation. Every other
    connection begins a new one, in which the script starts again. Each of `conversations` has its
    `turns`, and those that were `seeded`, as (role, text).
    """

    provider_type = Gemini

    def __init__(
        self,
        replies: Sequence[Reply] | Callable[[str], Reply] = (),
        second_cue: Literal["cut", "queue"] = "cut",
        *,
        heard: str | Sequence[str] = HEARD,
        lifetime_ms: int | None = None,
        go_away_ms: int = 60_000,
        api_key: str | None = None,
    ) -> None:
        if second_cue not in ("cut", "queue"):
            raise ConfigError('second_cue must be "cut" or "queue"')
        super().__init__(api_key)
        self.replies = Script(replies, Reply())
        self.second_cue = second_cue
        self.heard = heard
        self.lifetime_ms = lifetime_ms
        self.go_away_ms = go_away_ms
        self.conversations: list[Conversation] = []
        self.setups: list[Json] = []
        self.cues: list[ReceivedCue] = []
        self.mic_bytes = 0
        self.images: list[VideoFrame] = []
        self.tool_responses: list[ToolResult] = []
        self._handles: dict[str, Conversation] = {}
        self._handle_numbers = count(1)

    @property
    def conversation(self) -> Conversation:
        """The one that began last, passing over a spare connection's that has had no turn."""
        used = (it for it in reversed(self.conversations) if it.turns or not it.beside)
        return next(used, self.conversations[-1])

    def expire_handles(self) -> None:
        """Refuse every resumption handle given out so far."""
        self._handles.clear()

    def new_handle(self, conversation: Conversation) -> str:
        handle = f"simulated-handle-{next(self._handle_numbers)}"
        self._handles[handle] = conversation
        return handle

    def conversation_for(self, handle: str | None) -> Conversation:
        if not handle:
            beside = [it for it in self.conversations if it.connected]
            self.conversations.append(Conversation(len(self.conversations) + 1, beside=beside))
            return self.conversations[-1]
        if handle not in self._handles:
            raise frames.BadFrame(f"no session has the handle {handle}")
        self._handles[handle].connected = True
        return self._handles[handle]

    async def _converse(self, peer: Peer) -> Close:
        if self._has_key(peer.handshake):
            return await _Session(self, peer).run()
        await peer.recv()  # The SDK reports a close only once it has sent its setup.
        return BAD_REQUEST, "API key not valid."

    def _has_key(self, handshake: Handshake) -> bool:
        return super()._has_key(handshake) or self._api_key in handshake.query.get("key", ())

    def _lets_in(self, handshake: Handshake) -> bool:
        """The real service refuses a key by a close frame."""
        return True


class _Turn:
    """A reply whose `turnComplete` has not been sent. `call` is the id of its unanswered call."""

    result: ToolResult

    def __init__(self, number: int, reply: Reply) -> None:
        self.number = number
        self.reply = reply
        self.call = ""
        self.answered = anyio.Event()
        self.playing = anyio.CancelScope()


class _Session:
    """Replies in flight end with the connection: a resumed one does not finish them."""

    _rules: Rules

    def __init__(self, server: SimulatedGemini, peer: Peer) -> None:
        self._server = server
        self._peer = peer
        self._conversation = Conversation(0)
        self._gives_handles = False
        self._expects_history = False
        self._reader = GeminiCodec()
        self._open: list[_Turn] = []
        self._lost_calls: set[str] = set()
        self._video: deque[tuple[float, bytes]] = deque()
        self._picture: bytes | None = None
        self._one_at_a_time = anyio.Lock(fast_acquire=True)
        self._quiet_ms: float | None = None  # None while the user is not speaking.

    async def run(self) -> Close:
        lifetime_ms = self._server.lifetime_ms
        try:
            with anyio.move_on_after(None if lifetime_ms is None else lifetime_ms / 1000):
                await self._set_up(await self._peer.recv())
                if lifetime_ms is not None and self._server.go_away_ms:
                    self._peer.tasks.start_soon(self._go_away, lifetime_ms)
                while True:
                    await self._receive(frames.parse_client(await self._peer.recv()))
        except UNREADABLE as error:
            return BAD_REQUEST, f"Invalid argument: {error}"
        finally:
            self._conversation.connected = False
        return _TIME_IS_UP

    async def _send(self, frame: Json) -> None:
        await self._peer.send(msgspec.json.encode(frame))

    async def _go_away(self, lifetime_ms: int) -> None:
        left_ms = min(lifetime_ms, self._server.go_away_ms)
        await anyio.sleep((lifetime_ms - left_ms) / 1000)
        await self._send({"goAway": {"timeLeft": f"{left_ms / 1000:.3f}s"}})

    async def _offer_handle(self, resumable: bool = True) -> None:
        if self._gives_handles:
            handle = self._server.new_handle(self._conversation) if resumable else ""
            update = {"newHandle": handle, "resumable": resumable}
            await self._send({"sessionResumptionUpdate": update})

    async def _set_up(self, frame: str | bytes) -> None:
        message = frames.parse_client(frame)
        if message.setup is None or "models/" not in message.setup.model:
            raise frames.BadFrame("the first frame must be a setup with a model, as models/NAME")
        fields = frames.camel_keys(msgspec.json.decode(frame))["setup"]
        if unknown := fields.keys() - _SETUP_FIELDS:
            raise frames.BadFrame(f"setup has no field {min(unknown)}")
        self._rules = Rules(message.setup, fields)
        self._reader.read_client(message)
        self._server.setups.append(fields)
        resumption = message.setup.session_resumption
        handle = resumption.handle if resumption else ""
        self._conversation = self._server.conversation_for(handle)
        if self._rules.recent:
            self._lost_calls = set(self._conversation.open_calls)
        self._gives_handles, self._expects_history = resumption is not None, not handle
        self._peer.connection.resumed = bool(handle)
        await self._send({"setupComplete": {}})
        await self._offer_handle()

    async def _receive(self, message: frames.ClientFrame) -> None:
        if message.setup or sum(map(bool, msgspec.structs.astuple(message))) != 1:
            raise frames.BadFrame("expected one of clientContent, realtimeInput and toolResponse")
        items = self._reader.read_client(message)
        if message.tool_response:
            self._rules.check(message.tool_response)
        self._look(message)
        if self._lost_calls and any(isinstance(item, Cue | ToolResult) for item in items):
            # Whatever comes first only ends the turn that the last connection left open.
            self._conversation.open_calls -= self._lost_calls
            self._lost_calls = set()
            await self._send(turn_complete())
            return
        if message.client_content:
            self._take_content(message.client_content.turns, is_cue=bool(items))
        self._expects_history = False
        for item in items:
            match item:
                case Samples():
                    await self._hear(item)
                case Cue():
                    if item.text:
                        cue = ReceivedCue(item.text, anyio.current_time(), self._picture)
                        self._server.cues.append(cue)
                    await self._answer(item.text)
                case VideoFrame():
                    self._server.images.append(item)
                case ToolResult():
                    self._take_result(item)
        if message.realtime_input and message.realtime_input.audio_stream_end:
            await self._end_speech()

    def _look(self, message: frames.ClientFrame) -> None:
        now = anyio.current_time()
        if message.realtime_input and (video := message.realtime_input.video):
            self._video.append((now + VIDEO_LAG_S, frames.unbase64(video.data)))
        while self._video and self._video[0][0] <= now:
            self._picture = self._video.popleft()[1]
        for turn in message.client_content.turns if message.client_content else ():
            for blob in filter(None, (part.inline_data for part in turn.parts)):
                self._picture = frames.unbase64(blob.data)

    def _take_content(self, turns: tuple[frames.Content, ...], is_cue: bool) -> None:
        conversation = self._conversation
        # As with a cue, a script is given the words without their marking.
        lines = [(it.role or "", unmarked(part.text or "")) for it in turns for part in it.parts]
        if any(role not in ("user", "model", "") for role, _ in lines):
            raise frames.BadFrame("a turn is the user's or the model's")
        repeats = not is_cue and any(line in conversation.turns for line in lines)
        if self._peer.connection.resumed and (repeats or any(t.role == "model" for t in turns)):
            raise frames.BadFrame("history was sent into a resumed session")
        if not is_cue:
            conversation.turns += lines
            if self._expects_history:
                conversation.seeded += lines
                conversation.take_over()

    def _take_result(self, result: ToolResult) -> None:
        self._server.tool_responses.append(result)
        self._conversation.open_calls.discard(result.call)
        for turn in self._open:
            if turn.call and turn.call == result.call:
                turn.call, turn.result = "", result
                turn.answered.set()

    async def _hear(self, audio: Samples) -> None:
        self._server.mic_bytes += len(audio.pcm)
        if holds_speech(audio.pcm):
            if self._quiet_ms is None:
                await self._cut()
            self._quiet_ms = 0
        elif self._quiet_ms is not None:
            self._quiet_ms += len(audio.pcm) // 2 * 1000 / audio.rate
            if self._quiet_ms >= END_OF_SPEECH_MS:
                await self._end_speech()

    async def _end_speech(self) -> None:
        if self._quiet_ms is None:
            return
        self._quiet_ms = None
        self._conversation.utterances += 1
        heard = transcript(self._server.heard, self._conversation.utterances) or ""
        await self._send({"serverContent": {"inputTranscription": {"text": heard}}})
        await self._answer(heard)

    async def _answer(self, text: str) -> None:
        """Without `text`, the last turn is answered."""
        conversation = self._conversation
        if text:
            conversation.turns.append(("user", text))
        prompt = conversation.turns[-1][1] if conversation.turns else ""
        conversation.replies += 1
        number = conversation.replies
        turn = _Turn(number, self._server.replies.entry(number, prompt))
        if turn.reply.ignore:
            return
        if self._server.second_cue == "cut":
            await self._cut()
        self._open.append(turn)
        self._peer.tasks.start_soon(self._play, turn)

    async def _cut(self) -> None:
        turns, self._open = self._open, []
        for turn in turns:
            turn.playing.cancel()
        for turn in turns:
            if turn.call:
                self._conversation.open_calls.discard(turn.call)
                await self._send({"toolCallCancellation": {"ids": [turn.call]}})
            await self._send({"serverContent": {"interrupted": True}})
            await self._send(turn_complete())

    async def _play(self, turn: _Turn) -> None:
        with turn.playing:
            async with self._one_at_a_time:
                reply = await self._use_tools(turn)
                start = anyio.current_time()
                for at_ms, frame in script(reply, turn.number):
                    if (wait := start + at_ms / 1000 - anyio.current_time()) > 0:
                        await anyio.sleep(wait)
                    await checkpoint_if_cancelled()  # A cut may come just as a wait ends.
                    if "turnComplete" in frame["serverContent"] and turn in self._open:
                        self._open.remove(turn)
                    if "generationComplete" in frame["serverContent"] and reply.text:
                        self._conversation.turns.append(("model", reply.text))
                    await self._send(frame)
                await self._offer_handle()

    async def _use_tools(self, turn: _Turn) -> Reply:
        """Make the reply's tool calls, if it has any, and give what is to be said after them."""
        reply = turn.reply
        first_id = f"{call_prefix(self._conversation.number)}-{turn.number}"
        ids = chain([first_id], (f"{first_id}-{step}" for step in count(2)))
        while reply.tool:
            await anyio.sleep(reply.first_audio_ms / 1000)
            await checkpoint_if_cancelled()
            name, arguments = reply.tool
            turn.call, turn.answered = next(ids), anyio.Event()
            self._conversation.open_calls.add(turn.call)
            call = {"id": turn.call, "name": name, "args": arguments}
            await self._send({"toolCall": {"functionCalls": [call]}})
            if not self._rules.blocks(name):
                status = {"interactionStatus": "IN_PROGRESS"} if self._rules.thinks_aside else {}
                await self._send({"serverContent": {"turnComplete": True, **status}})
            await self._offer_handle(resumable=False)
            await turn.answered.wait()
            if turn.result.silent and not self._rules.blocks(name):
                return _NOTHING_TO_SAY
            if reply.then is None:
                break
            reply = reply.then(turn.result.result)
        return reply
