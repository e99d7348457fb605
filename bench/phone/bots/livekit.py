"""LiveKit Agents with Silero, and without its turn model, whose licence forbids this use.

It takes calls through a LiveKit server. Here its session's audio is joined to the Media Stream.
"""
# LiveKit is installed only in its own venv, so its names are untyped here.
# mypy: disable-error-code="misc"

import asyncio
import audioop
import time
from base64 import b64decode, b64encode
from functools import partial
from os import environ

import aiohttp
from fastapi import WebSocket
from livekit import rtc
from livekit.agents import Agent, AgentSession
from livekit.agents.voice import io
from livekit.plugins import cartesia, deepgram, openai, silero

from bench.phone.bots.hosting import INSTRUCTIONS, host

RATE = 8000


class Input(io.AudioInput):
    def __init__(self) -> None:
        super().__init__(label="twilio")
        self.frames: asyncio.Queue[rtc.AudioFrame] = asyncio.Queue()

    async def __anext__(self) -> rtc.AudioFrame:
        return await self.frames.get()


class Output(io.AudioOutput):
    """Audio is sent as soon as it is made, and the clock says how much of it has been played."""

    def __init__(self) -> None:
        cannot_pause = io.AudioOutputCapabilities(pause=False)
        super().__init__(label="twilio", capabilities=cannot_pause, sample_rate=RATE)
        self.messages: asyncio.Queue[dict[str, object]] = asyncio.Queue()
        self._began = self._seconds = 0.0
        self._ending: asyncio.TimerHandle | None = None

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        await super().capture_frame(frame)
        payload = b64encode(audioop.lin2ulaw(bytes(frame.data), 2)).decode()
        self.messages.put_nowait({"event": "media", "media": {"payload": payload}})
        if not self._seconds:
            self._began = time.time()
            self.on_playback_started(created_at=self._began)
        self._seconds += frame.duration

    def flush(self) -> None:
        super().flush()
        if self._seconds and not self._ending:
            left = self._began + self._seconds - time.time()
            self._ending = asyncio.get_running_loop().call_later(left, self._finish, False)

    def clear_buffer(self) -> None:
        if self._seconds:
            self.messages.put_nowait({"event": "clear"})
            super().flush()
            self._finish(True)

    def _finish(self, interrupted: bool) -> None:
        if self._ending:
            self._ending.cancel()
        played = min(self._seconds, time.time() - self._began)
        self._seconds, self._ending = 0.0, None
        self.on_playback_finished(playback_position=played, interrupted=interrupted)


async def answer(vad: silero.VAD, socket: WebSocket, start: dict[str, str]) -> None:
    async def send() -> None:
        while True:
            await socket.send_json(await output.messages.get() | {"streamSid": start["streamSid"]})

    async with aiohttp.ClientSession() as http:
        session = AgentSession(
            vad=vad,
            stt=deepgram.STT(base_url=environ["DEEPGRAM_URL"], sample_rate=RATE, http_session=http),
            llm=openai.LLM(base_url=environ["OPENAI_BASE_URL"]),
            tts=cartesia.TTS(base_url=environ["CARTESIA_URL"], sample_rate=RATE, http_session=http),
            # Its other way to tell an interruption is a hosted service.
            turn_handling={
                "turn_detection": "vad",
                "interruption": {"mode": "vad", "resume_false_interruption": False},
            },
            # It would ignore the caller for the first 3 s of speech. This line has no echo.
            aec_warmup_duration=None,
        )
        session.input.audio, session.output.audio = microphone, output = Input(), Output()
        await session.start(Agent(instructions=INSTRUCTIONS))
        sending = asyncio.create_task(send())
        async for message in socket.iter_json():
            if message["event"] == "media":
                pcm = audioop.ulaw2lin(b64decode(message["media"]["payload"]), 2)
                microphone.frames.put_nowait(rtc.AudioFrame(pcm, RATE, 1, len(pcm) // 2))
        sending.cancel()
        await session.aclose()


def main() -> None:
    host(partial(answer, silero.VAD.load()))
