"""LiveKit Agents, with no VAD, turn model, recording or endpointing delay."""
# LiveKit is installed only in its own venv, so its names are untyped here.
# mypy: disable-error-code="misc"

import asyncio
import time
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, Agent, AgentSession, llm, stt, tts
from livekit.agents.voice import io

from bench.harness.call import Answer, Call
from bench.harness.workload import MIC_RATE, VOICE_RATE

TURN_HANDLING = {
    "turn_detection": "stt",
    "endpointing": {"min_delay": 0, "max_delay": 0},
    "interruption": {
        "mode": "vad",
        "min_duration": 0,
        "resume_false_interruption": False,
        "false_interruption_timeout": None,
    },
    "preemptive_generation": {"enabled": False},
}


class Input(io.AudioInput):
    def __init__(self) -> None:
        super().__init__(label="microphone")
        self.frames: asyncio.Queue[Any] = asyncio.Queue()

    async def __anext__(self) -> Any:
        return await self.frames.get()


class Recognition(stt.RecognizeStream):
    async def _run(self) -> None:
        self._stt.listening.set_result(self)
        async for frame in self._input_ch:
            self._stt.call.transcribe(frame)

    def report(self, kind: Any, text: str = "") -> None:
        heard = [stt.SpeechData(language="en", text=text, confidence=1.0)] if text else []
        self._event_ch.send_nowait(stt.SpeechEvent(type=kind, alternatives=heard))


class Recognizer(stt.STT):
    def __init__(self, call: Call) -> None:
        super().__init__(capabilities=stt.STTCapabilities(streaming=True, interim_results=True))
        self.call = call
        self.listening: asyncio.Future[Recognition] = asyncio.Future()

    def stream(self, *, conn_options: Any = DEFAULT_API_CONNECT_OPTIONS, **_: Any) -> Recognition:
        return Recognition(stt=self, conn_options=conn_options)

    async def _recognize_impl(self, buffer: Any, **_: Any) -> None:
        raise NotImplementedError("this recognizer only streams")


class Completion(llm.LLMStream):
    async def _run(self) -> None:
        history = reversed(self.chat_ctx.items)
        asked = next(said for said in history if getattr(said, "role", "") == "user")
        async for token in self._llm.call.workload.llm(asked.text_content):
            delta = llm.ChoiceDelta(role="assistant", content=token)
            self._event_ch.send_nowait(llm.ChatChunk(id="c", delta=delta))


class Model(llm.LLM):
    completion = Completion

    def __init__(self, call: Call) -> None:
        super().__init__()
        self.call = call

    def chat(
        self,
        *,
        chat_ctx: Any,
        tools: Any = None,
        conn_options: Any = DEFAULT_API_CONNECT_OPTIONS,
        **_: Any,
    ) -> Completion:
        return self.completion(
            self, chat_ctx=chat_ctx, tools=tools or [], conn_options=conn_options
        )


class Synthesis(tts.ChunkedStream):
    async def _run(self, output_emitter: Any) -> None:
        output_emitter.initialize(
            request_id="r",
            sample_rate=VOICE_RATE,
            num_channels=1,
            mime_type="audio/pcm",
            frame_size_ms=40,
        )
        async for pcm in self._tts.call.workload.tts(self.input_text):
            output_emitter.push(pcm)
        output_emitter.flush()


class Voice(tts.TTS):
    def __init__(self, call: Call) -> None:
        capabilities = tts.TTSCapabilities(streaming=False)
        super().__init__(capabilities=capabilities, sample_rate=VOICE_RATE, num_channels=1)
        self.call = call

    def synthesize(
        self, text: str, *, conn_options: Any = DEFAULT_API_CONNECT_OPTIONS
    ) -> Synthesis:
        return Synthesis(tts=self, input_text=text, conn_options=conn_options)


class Output(io.AudioOutput):
    """The framework waits to be told that each segment has begun, and how it ended."""

    def __init__(self, call: Call) -> None:
        capabilities = io.AudioOutputCapabilities(pause=False)
        super().__init__(label="speaker", capabilities=capabilities, sample_rate=VOICE_RATE)
        self._call = call
        self._segment_s = 0.0
        self._draining: asyncio.TimerHandle | None = None

    async def capture_frame(self, frame: Any) -> None:
        await super().capture_frame(frame)
        if not self._segment_s:
            self.on_playback_started(created_at=time.time())
        self._segment_s += frame.duration
        await self._call.play(frame.data.cast("B"))

    def flush(self) -> None:
        super().flush()
        if self._segment_s and not self._draining:
            loop = asyncio.get_running_loop()
            self._draining = loop.call_later(self._call.unplayed_s, self._end_segment)

    def clear_buffer(self) -> None:
        super().flush()
        self._end_segment(interrupted=True)
        self._call.clear()

    def _end_segment(self, interrupted: bool = False) -> None:
        if self._draining:
            self._draining.cancel()
        given_s, self._segment_s, self._draining = self._segment_s, 0.0, None
        if given_s:
            played_s = max(0, given_s - self._call.unplayed_s)
            self.on_playback_finished(playback_position=played_s, interrupted=interrupted)


class LiveKitPeer:
    def __init__(
        self, call: Call, model: Model | None = None, handling: Any = TURN_HANDLING
    ) -> None:
        self._recognizer = Recognizer(call)
        self.session = AgentSession(
            stt=self._recognizer,
            llm=model or Model(call),
            tts=Voice(call),
            vad=None,
            aec_warmup_duration=None,
            user_away_timeout=None,
            turn_handling=handling,
        )
        self.session.input.audio = Input()
        self.session.output.audio = Output(call)
        self._frames = self.session.input.audio.frames

    def record(self, log: Any) -> None:
        self.recorder = import_module("orchestrator.integrations.livekit").Recorder(
            self.session, log
        )

    async def start(self, agent: Any = None) -> None:
        await self.session.start(agent or Agent(instructions="Be brief."), record=False)
        self.report = (await self._recognizer.listening).report

    async def hear(self, pcm: bytes) -> None:
        self._frames.put_nowait(rtc.AudioFrame(pcm, MIC_RATE, 1, len(pcm) // 2))

    async def speech_started(self) -> None:
        self.report(stt.SpeechEventType.START_OF_SPEECH)

    async def partial(self, text: str) -> None:
        self.report(stt.SpeechEventType.INTERIM_TRANSCRIPT, text)

    async def final(self, text: str) -> None:
        self.report(stt.SpeechEventType.FINAL_TRANSCRIPT, text)
        self.report(stt.SpeechEventType.END_OF_SPEECH)


async def _answer(call: Call, log: Any) -> LiveKitPeer:
    peer = LiveKitPeer(call)
    if log:
        peer.record(log)
    await peer.start()
    return peer


def host(db: Path, log: Any = None) -> nullcontext[Answer]:
    """With a `log`, each call has a recorder."""
    return nullcontext(partial(_answer, log=log))
