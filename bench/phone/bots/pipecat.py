"""Pipecat at its defaults, which end a turn by Silero and Smart Turn. It runs at 8 kHz."""

import sys
from os import environ

from fastapi import WebSocket
from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators import llm_response_universal as aggregators
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.serializers.twilio import TwilioFrameSerializer as Twilio
from pipecat.services.cartesia.tts import CartesiaTTSService as Cartesia
from pipecat.services.deepgram.stt import DeepgramSTTService as Deepgram
from pipecat.services.openai.llm import OpenAILLMService as OpenAI
from pipecat.transports.websocket import fastapi as websocket
from pipecat.workers.runner import WorkerRunner

from bench.phone.bots.hosting import INSTRUCTIONS, host


async def answer(socket: WebSocket, start: dict[str, str]) -> None:
    twilio = Twilio(start["streamSid"], params=Twilio.InputParams(auto_hang_up=False))
    both_ways = {"audio_in_enabled": True, "audio_out_enabled": True}
    line = websocket.FastAPIWebsocketTransport(
        socket, websocket.FastAPIWebsocketParams(serializer=twilio, **both_ways)
    )
    context = aggregators.LLMContextAggregatorPair(
        LLMContext(),
        user_params=aggregators.LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer()),
    )
    steps = [
        line.input(),
        Deepgram(api_key=environ["DEEPGRAM_API_KEY"], base_url=environ["DEEPGRAM_URL"]),
        context.user(),
        OpenAI(
            base_url=environ["OPENAI_BASE_URL"],
            settings=OpenAI.Settings(system_instruction=INSTRUCTIONS),
        ),
        Cartesia(
            api_key=environ["CARTESIA_API_KEY"],
            url=environ["CARTESIA_URL"],
            settings=Cartesia.Settings(voice=environ["CARTESIA_VOICE"]),
        ),
        line.output(),
        context.assistant(),
    ]
    rates = PipelineParams(audio_in_sample_rate=8000, audio_out_sample_rate=8000)
    worker = PipelineWorker(Pipeline(steps), params=rates)

    async def hang_up(*_: object) -> None:
        await worker.cancel()

    line.add_event_handler("on_client_disconnected", hang_up)
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await runner.run()


def main() -> None:
    logger.configure(handlers=[{"sink": sys.stderr, "level": "WARNING"}])
    host(answer)
