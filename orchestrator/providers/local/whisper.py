"""An ASR on this machine: Silero finds the speech, and Whisper transcribes it."""

import asyncio
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

from orchestrator.providers.segmenter import SILENCE_MS, Heard, Utterances, checked_silence
from orchestrator.runtime.extras import need_extra
from orchestrator.runtime.ports import Microphone

DEFAULT_MODEL = "openai/whisper-base"
TRANSCRIBE_TIMEOUT_S = 120


class Whisper:
    """An `Asr`. Making one fetches and loads its models, which all its calls then share.

    `model` is a folder, a repository on Hugging Face, or a size that faster-whisper knows.
    """

    name = "whisper"

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        *,
        language: str | None = None,
        silence_ms: int = SILENCE_MS,
        device: str = "cpu",
    ) -> None:
        self._silence_ms = checked_silence(silence_ms)
        need_extra("local", "local speech", "faster_whisper", "safetensors", "soxr")
        from orchestrator.providers.local.silero import Silero
        from orchestrator.providers.local.whisper_model import Transcriber

        self.model = model.strip()
        self._transcriber = Transcriber(self.model, language, device)
        self._silero = Silero()
        # A call has one job at a time in each, which bounds their queues. They are apart so that
        # a barge-in is not held up by a transcription.
        self._detecting = ThreadPoolExecutor(1, "silero")
        self._transcribing = ThreadPoolExecutor(1, "whisper")

    def __repr__(self) -> str:
        return f"Whisper({self.model!r})"

    async def __call__(self, microphone: Microphone) -> AsyncGenerator[Heard]:
        utterances = Utterances()
        detecting = asyncio.create_task(self._detect(microphone, utterances))
        try:
            stream = utterances.transcribed(self._transcribe, TRANSCRIBE_TIMEOUT_S)
            async with aclosing(stream):
                async for heard in stream:
                    yield heard
        finally:
            detecting.cancel()
            await asyncio.wait([detecting])

    async def _detect(self, microphone: Microphone, utterances: Utterances) -> None:
        loop = asyncio.get_running_loop()
        try:
            feed = self._silero.stream(microphone.rate, self._silence_ms)
            async for frame in microphone:
                utterances.add(await loop.run_in_executor(self._detecting, feed, frame))
        except Exception as error:
            utterances.fail(error)

    async def _transcribe(self, pcm: bytes) -> str:
        return await asyncio.wrap_future(self._transcribing.submit(self._transcriber, pcm))
