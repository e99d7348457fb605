"""How a simulated Gemini Live server answers one connection's frames."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from itertools import chain, count

import msgspec

from orchestrator.providers.gemini import GeminiCodec, frames
from orchestrator.providers.network.messages import UNREADABLE, Json
from orchestrator.runtime.ports import Samples
from orchestrator.testing.gemini.replies import Reply, script, turn_complete
from orchestrator.testing.gemini.service import Conversation, ReceivedCue, Service
from orchestrator.testing.script import transcript
from orchestrator.testing.servers.websocket import (
    END_OF_SPEECH_MS,
    NORMAL_CLOSE,
    Close,
    Peer,
    call_prefix,
    holds_speech,
)
from turn_events.inputs import Cue, ToolResult, VideoFrame

BAD_REQUEST = 1007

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


class _Turn:
    """A reply whose `turnComplete` has not been sent."""

    task: asyncio.Task[None]
    result: asyncio.Future[ToolResult]

    def __init__(self, number: int, reply: Reply) -> None:
        self.number = number
        self.reply = reply
        self.call = ""


class SimulatedSession:
    """Replies in flight end with the connection: a resumed one does not finish them."""

    _conversation: Conversation

    def __init__(self, server: Service, peer: Peer) -> None:
        self._server = server
        self._peer = peer
        self._gives_handles = False
        self._expects_history = False
        self._reader = GeminiCodec()
        self._loop = asyncio.get_running_loop()
        self._open: list[_Turn] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._one_at_a_time = asyncio.Lock()
        self._quiet_ms: float | None = None  # None while the user is not speaking.

    async def run(self) -> Close:
        lifetime_ms = self._server.lifetime_ms
        try:
            async with asyncio.timeout(None if lifetime_ms is None else lifetime_ms / 1000):
                await self._set_up(await self._peer.recv())
                if lifetime_ms is not None and self._server.go_away_ms:
                    self._start(self._go_away(lifetime_ms))
                while True:
                    await self._receive(frames.parse_client(await self._peer.recv()))
        except TimeoutError:
            return _TIME_IS_UP
        except UNREADABLE as error:
            return BAD_REQUEST, f"Invalid argument: {error}"
        except self._peer.closed:
            return NORMAL_CLOSE
        finally:
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks)

    async def _send(self, frame: Json) -> None:
        await self._peer.send(msgspec.json.encode(frame))

    def _start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _go_away(self, lifetime_ms: int) -> None:
        left_ms = min(lifetime_ms, self._server.go_away_ms)
        await asyncio.sleep((lifetime_ms - left_ms) / 1000)
        with suppress(self._peer.closed):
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
        self._reader.read_client(message)
        self._server.setups.append(fields)
        resumption = message.setup.session_resumption
        handle = resumption.handle if resumption else ""
        self._conversation = self._server.conversation_for(handle)
        self._gives_handles, self._expects_history = resumption is not None, not handle
        self._peer.connection.resumed = bool(handle)
        await self._send({"setupComplete": {}})
        await self._offer_handle()

    async def _receive(self, message: frames.ClientFrame) -> None:
        if message.setup or sum(map(bool, msgspec.structs.astuple(message))) != 1:
            raise frames.BadFrame("expected one of clientContent, realtimeInput and toolResponse")
        items = self._reader.read_client(message)
        if message.client_content:
            self._take_content(message.client_content.turns, is_cue=bool(items))
        self._expects_history = False
        for item in items:
            match item:
                case Samples():
                    await self._hear(item)
                case Cue():
                    if item.text:
                        self._server.cues.append(ReceivedCue(item.text, self._loop.time()))
                    await self._answer(item.text)
                case VideoFrame():
                    self._server.images.append(item)
                case ToolResult():
                    self._take_result(item)
        if message.realtime_input and message.realtime_input.audio_stream_end:
            await self._end_speech()

    def _take_content(self, turns: tuple[frames.Content, ...], is_cue: bool) -> None:
        conversation = self._conversation
        lines = [(turn.role or "", part.text or "") for turn in turns for part in turn.parts]
        repeats = not is_cue and any(line in conversation.turns for line in lines)
        if self._peer.connection.resumed and (repeats or any(t.role == "model" for t in turns)):
            raise frames.BadFrame("history was sent into a resumed session")
        if not is_cue:
            conversation.turns += lines
            conversation.seeded += lines if self._expects_history else ()

    def _take_result(self, result: ToolResult) -> None:
        self._server.tool_responses.append(result)
        for turn in self._open:
            if turn.call and turn.call == result.call:
                turn.call = ""
                turn.result.set_result(result)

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
        turn.task = self._start(self._play(turn))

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
        with suppress(self._peer.closed):
            async with self._one_at_a_time:
                reply = await self._use_tools(turn)
                start = self._loop.time()
                for at_ms, frame in script(reply, turn.number):
                    if (wait := start + at_ms / 1000 - self._loop.time()) > 0:
                        await asyncio.sleep(wait)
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
            await asyncio.sleep(reply.first_audio_ms / 1000)
            name, arguments = reply.tool
            turn.call, turn.result = next(ids), self._loop.create_future()
            call = {"id": turn.call, "name": name, "args": arguments}
            await self._send({"toolCall": {"functionCalls": [call]}})
            await self._offer_handle(resumable=False)
            result = await turn.result
            if result.silent:
                return _NOTHING_TO_SAY
            if reply.then is None:
                break
            reply = reply.then(result.result)
        return reply
