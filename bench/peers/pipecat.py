"""Pipecat, with no VAD, turn model, RTVI, turn tracking or endpointing delay."""
# Pipecat is installed only in its own venv, so its names are untyped here.
# mypy: disable-error-code="import-not-found, misc"

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from loguru import logger
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.services.llm_service import LLMService
from pipecat.services.settings import LLMSettings, STTSettings, TTSSettings
from pipecat.services.stt_service import STTService
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.turns.user_start import ExternalUserTurnStartStrategy
from pipecat.turns.user_stop import ExternalUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner

from bench.harness.call import Answer, Call
from bench.harness.workload import MIC_RATE, VOICE_RATE


class Input(BaseInputTransport):
    async def start(self, frame: Any) -> None:
        await super().start(frame)
        await self.set_transport_ready(frame)


class Recognizer(STTService):
    def __init__(self, call: Call) -> None:
        super().__init__(ttfs_p99_latency=0.0, settings=STTSettings(model=None, language=None))
        self._call = call

    async def run_stt(self, audio: bytes) -> AsyncIterator[None]:
        self._call.transcribe(audio)
        yield None


class Model(LLMService):
    def __init__(self, call: Call) -> None:
        settings = LLMSettings(
            model=None,
            system_instruction=None,
            temperature=None,
            max_tokens=None,
            top_p=None,
            top_k=None,
            frequency_penalty=None,
            presence_penalty=None,
            seed=None,
            user_turn_completion_config=None,
            filter_incomplete_user_turns=False,
            use_provider_thinking_default=False,
        )
        super().__init__(settings=settings)
        self._call = call

    async def process_frame(self, frame: Any, direction: Any) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.LLMContextFrame):
            await self._reply(frame.context.get_messages())
        else:
            await self.push_frame(frame, direction)

    async def _reply(self, messages: list[dict[str, str]]) -> None:
        asked = next(said for said in reversed(messages) if said["role"] == "user")
        await self.push_frame(frames.LLMFullResponseStartFrame())
        async for token in self._call.workload.llm(asked["content"]):
            await self.push_frame(frames.LLMTextFrame(token))
        await self.push_frame(frames.LLMFullResponseEndFrame())


class Voice(TTSService):
    def __init__(self, call: Call) -> None:
        super().__init__(
            push_start_frame=True,
            push_stop_frames=True,
            sample_rate=VOICE_RATE,
            settings=TTSSettings(model=None, voice=None, language=None),
        )
        self._call = call

    async def run_tts(self, text: str, context_id: str) -> AsyncIterator[Any]:
        async for pcm in self._call.workload.tts(text):
            yield frames.TTSAudioRawFrame(pcm, VOICE_RATE, 1, context_id=context_id)


class Output(BaseOutputTransport):
    def __init__(self, call: Call, params: Any) -> None:
        super().__init__(params)
        self._call = call

    async def start(self, frame: Any) -> None:
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def process_frame(self, frame: Any, direction: Any) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.InterruptionFrame):
            self._call.clear()

    async def write_audio_frame(self, frame: Any) -> bool:
        await self._call.play(frame.audio)
        return True


class PipecatPeer:
    def __init__(self, call: Call, model: Model | None = None, voice: Voice | None = None) -> None:
        params = TransportParams(audio_in_enabled=True, audio_out_enabled=True)
        self._input = Input(params)
        self._recognizer = Recognizer(call)
        strategies = UserTurnStrategies(
            start=[ExternalUserTurnStartStrategy(enable_interruptions=True)],
            stop=[ExternalUserTurnStopStrategy(timeout=0)],
        )
        history = LLMContextAggregatorPair(
            LLMContext(), user_params=LLMUserAggregatorParams(user_turn_strategies=strategies)
        )
        listening = [self._input, self._recognizer, history.user()]
        services = [model or Model(call), voice or Voice(call)]
        speaking = [*services, Output(call, params), history.assistant()]
        self.worker = PipelineWorker(
            Pipeline(listening + speaking),
            params=PipelineParams(),
            enable_rtvi=False,
            enable_turn_tracking=False,
        )

    def record(self, log: Any) -> None:
        self.recorder = import_module("orchestrator.integrations.pipecat").Recorder(
            self.worker, log
        )

    async def start(self) -> None:
        started = asyncio.Event()
        self.worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(self.worker)
        self.running = asyncio.create_task(runner.run())
        await started.wait()

    async def hear(self, pcm: bytes) -> None:
        await self._input.push_audio_frame(frames.InputAudioRawFrame(pcm, MIC_RATE, 1))

    async def speech_started(self) -> None:
        await self._recognizer.broadcast_frame(frames.ProposedUserStartedSpeakingFrame)

    async def partial(self, text: str) -> None:
        await self._recognizer.push_frame(frames.InterimTranscriptionFrame(text, "u", ""))

    async def final(self, text: str) -> None:
        await self._recognizer.push_frame(frames.TranscriptionFrame(text, "u", "", finalized=True))
        await self._recognizer.broadcast_frame(frames.ProposedUserStoppedSpeakingFrame)


async def _answer(call: Call, log: Any) -> PipecatPeer:
    peer = PipecatPeer(call)
    if log:
        peer.record(log)
    await peer.start()
    return peer


def host(db: Path, log: Any = None) -> nullcontext[Answer]:
    """With a `log`, each call has a recorder."""
    logger.remove()  # Its default logs every frame.
    logger.add(sys.stderr, level="WARNING")
    return nullcontext(partial(_answer, log=log))
