"""A simulated Gemini Live server, on a loopback WebSocket or in memory."""

import asyncio
from array import array
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import parse_qs, urlsplit

import msgspec
from msgspec import Struct

from orchestrator.providers import gemini_frames as wire
from orchestrator.providers.gemini import KEY_HEADER, Gemini, GeminiCodec, explain_close
from orchestrator.providers.gemini_codec import CueChannel
from orchestrator.runtime.ports import ConfigError, Samples, ServiceError, Socket
from orchestrator.testing.gemini_replies import Frame, Reply, script, turn_complete
from orchestrator.testing.sockets import MemorySocket
from turn_events.inputs import Cue, ToolResult, VideoFrame

if TYPE_CHECKING:
    from ssl import SSLContext

    from websockets.asyncio.server import ServerConnection

__all__ = ["ReceivedCue", "Reply", "SimulatedGemini"]

LOUD_LEVEL = 500
END_OF_SPEECH_MS = 500

_BAD_REQUEST = 1007
_MAX_REASON_BYTES = 123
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
    """`at` is the loop's time in seconds."""

    text: str
    at: float


class SimulatedGemini:
    """Answers each connection's cues and spoken turns. Its reply number n speaks `voice(n, ...)`.

    `replies` is a function of the cue's text, or a sequence whose last reply is repeated. `heard`
    is the transcript of any spoken turn. What all connections sent is kept in `setups`, `cues`,
    `mic_bytes`, `images` and `tool_responses`.
    """

    def __init__(
        self,
        replies: Sequence[Reply] | Callable[[str], Reply] = (),
        second_cue: Literal["cut", "queue"] = "cut",
        api_key: str | None = None,
        *,
        heard: str = "Can you hear me?",
    ) -> None:
        if second_cue not in ("cut", "queue"):
            raise ConfigError('second_cue must be "cut" or "queue"')
        self._replies = replies or (Reply(),)
        self._api_key = api_key
        self.second_cue = second_cue
        self.heard = heard
        self.setups: list[dict[str, Any]] = []
        self.cues: list[ReceivedCue] = []
        self.mic_bytes = 0
        self.images: list[VideoFrame] = []
        self.tool_responses: list[ToolResult] = []

    def reply_to(self, number: int, text: str) -> Reply:
        if callable(self._replies):
            return self._replies(text)
        return self._replies[min(number, len(self._replies)) - 1]

    def provider(self, cue_channel: CueChannel = "client_content") -> Gemini:
        """The real provider, connected to this server in memory."""
        return _InMemory(self, cue_channel)

    @asynccontextmanager
    async def serve(self, ssl: "SSLContext | None" = None) -> AsyncIterator[str]:
        """Listen on a free loopback port, and give its URL. Any path is served."""
        from websockets.asyncio.server import serve

        from orchestrator.providers.websocket import CLOSE_TIMEOUT_S, MAX_FRAME_BYTES

        async with serve(
            self._handle,
            "127.0.0.1",
            0,
            ssl=ssl,
            compression=None,
            ping_interval=None,
            close_timeout=CLOSE_TIMEOUT_S,
            max_size=MAX_FRAME_BYTES,
            backlog=1024,
        ) as server:
            port = next(iter(server.sockets)).getsockname()[1]
            yield f"{'wss' if ssl else 'ws'}://127.0.0.1:{port}"

    async def _handle(self, socket: "ServerConnection") -> None:
        from websockets.exceptions import ConnectionClosed

        assert socket.request is not None
        query = parse_qs(urlsplit(socket.request.path).query)
        keys = [*socket.request.headers.get_all(KEY_HEADER), *query.get("key", ())]
        if self._api_key is None or self._api_key in keys:
            reason = await _Connection(self, socket.send, ConnectionClosed).run(socket.recv)
        else:
            reason = "API key not valid."
            with suppress(ConnectionClosed):
                await socket.recv()  # The SDK reports a close only once it has sent its setup.
        await socket.close(
            _BAD_REQUEST, reason.encode("ascii", "replace")[:_MAX_REASON_BYTES].decode()
        )


class _InMemory(Gemini):
    def __init__(self, server: SimulatedGemini, cue_channel: CueChannel) -> None:
        super().__init__(url="ws://simulated.invalid", cue_channel=cue_channel)
        self._server = server

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Socket]:
        near, far = MemorySocket.pair()
        serving = asyncio.create_task(self._serve(far))
        try:
            yield near
        finally:
            near.close()
            await serving

    async def _serve(self, socket: MemorySocket) -> None:
        error = explain_close(1011, "")
        try:
            reason = await _Connection(self._server, socket.send, ServiceError).run(socket.recv)
            error = explain_close(_BAD_REQUEST if reason else 1000, reason)
        finally:
            socket.close(error)


class _Turn:
    """A reply whose `turnComplete` has not been sent."""

    task: asyncio.Task[None]

    def __init__(self, number: int, reply: Reply) -> None:
        self.number = number
        self.reply = reply
        self.call = ""
        self.result: asyncio.Future[ToolResult] = asyncio.get_running_loop().create_future()


class _Connection:
    """One client's session. `closed` is what sending and receiving raise once it has gone."""

    def __init__(
        self,
        server: SimulatedGemini,
        send: Callable[[bytes], Awaitable[None]],
        closed: type[Exception],
    ) -> None:
        self._server = server
        self._send_bytes = send
        self._closed = closed
        self._reader = GeminiCodec()
        self._loop = asyncio.get_running_loop()
        self._replies = 0
        self._open: list[_Turn] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._one_at_a_time = asyncio.Lock()
        self._quiet_ms: float | None = None  # None while the user is not speaking.

    async def run(self, recv: Callable[[], Awaitable[str | bytes]]) -> str:
        """Serve until the client goes, or sends a bad frame: then say what was wrong."""
        try:
            await self._set_up(await recv())
            while True:
                await self._receive(wire.parse_client(await recv()))
        except wire.UNREADABLE as error:
            return f"Invalid argument: {error}"
        except self._closed:
            return ""
        finally:
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks)

    async def _send(self, frame: Frame) -> None:
        await self._send_bytes(msgspec.json.encode(frame))

    async def _set_up(self, frame: str | bytes) -> None:
        message = wire.parse_client(frame)
        if message.setup is None or "models/" not in message.setup.model:
            raise wire.BadFrame("the first frame must be a setup with a model, as models/NAME")
        fields = wire.camel_keys(msgspec.json.decode(frame))["setup"]
        if unknown := fields.keys() - _SETUP_FIELDS:
            raise wire.BadFrame(f"setup has no field {min(unknown)}")
        self._reader.read_client(message)
        self._server.setups.append(fields)
        await self._send({"setupComplete": {}})

    async def _receive(self, message: wire.ClientFrame) -> None:
        if message.setup or sum(map(bool, msgspec.structs.astuple(message))) != 1:
            raise wire.BadFrame("expected one of clientContent, realtimeInput and toolResponse")
        for item in self._reader.read_client(message):
            match item:
                case Samples():
                    await self._hear(item)
                case Cue():
                    self._server.cues.append(ReceivedCue(item.text, self._loop.time()))
                    await self._answer(item.text)
                case VideoFrame():
                    self._server.images.append(item)
                case ToolResult():
                    self._take_result(item)
        if message.realtime_input and message.realtime_input.audio_stream_end:
            await self._end_speech()

    def _take_result(self, result: ToolResult) -> None:
        self._server.tool_responses.append(result)
        for turn in self._open:
            if turn.call and turn.call == result.call:
                turn.call = ""
                turn.result.set_result(result)

    async def _hear(self, audio: Samples) -> None:
        self._server.mic_bytes += len(audio.pcm)
        levels = array("h", audio.pcm[: len(audio.pcm) & ~1])
        if any(audio.pcm) and max(map(abs, levels), default=0) >= LOUD_LEVEL:
            if self._quiet_ms is None:
                await self._cut()
            self._quiet_ms = 0
        elif self._quiet_ms is not None:
            self._quiet_ms += len(levels) * 1000 / audio.rate
            if self._quiet_ms >= END_OF_SPEECH_MS:
                await self._end_speech()

    async def _end_speech(self) -> None:
        if self._quiet_ms is None:
            return
        self._quiet_ms = None
        await self._send({"serverContent": {"inputTranscription": {"text": self._server.heard}}})
        await self._answer(self._server.heard)

    async def _answer(self, text: str) -> None:
        self._replies += 1
        turn = _Turn(self._replies, self._server.reply_to(self._replies, text))
        if turn.reply.ignore:
            return
        if self._server.second_cue == "cut":
            await self._cut()
        self._open.append(turn)
        turn.task = asyncio.create_task(self._play(turn))
        self._tasks.add(turn.task)
        turn.task.add_done_callback(self._tasks.discard)

    async def _cut(self) -> None:
        turns, self._open = self._open, []
        for turn in turns:
            turn.task.cancel()
        for turn in turns:
            if turn.call:
                await self._send({"toolCallCancellation": {"ids": [turn.call]}})
            await self._send({"serverContent": {"interrupted": True}})
            await self._send(turn_complete())

    async def _play(self, turn: _Turn) -> None:
        with suppress(self._closed):
            async with self._one_at_a_time:
                reply = await self._use_tool(turn)
                start = self._loop.time()
                for at_ms, frame in script(reply, turn.number):
                    if (wait := start + at_ms / 1000 - self._loop.time()) > 0:
                        await asyncio.sleep(wait)
                    if "turnComplete" in frame["serverContent"] and turn in self._open:
                        self._open.remove(turn)
                    await self._send(frame)

    async def _use_tool(self, turn: _Turn) -> Reply:
        """Make the reply's tool call, if it has one, and give what is to be said after it."""
        if turn.reply.tool is None:
            return turn.reply
        await asyncio.sleep(turn.reply.first_audio_ms / 1000)
        name, arguments = turn.reply.tool
        turn.call = f"call-{turn.number}"
        call = {"id": turn.call, "name": name, "args": arguments}
        await self._send({"toolCall": {"functionCalls": [call]}})
        return _NOTHING_TO_SAY if (await turn.result).silent else turn.reply
