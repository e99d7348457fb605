"""An ASR behind an OpenAI-compatible /audio/transcriptions."""

import asyncio
import io
import wave
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

import msgspec

from orchestrator.providers.http import read_documents
from orchestrator.providers.openai_endpoint import DONE, Answer, OpenAIEndpoint, read_answer
from orchestrator.providers.openai_segmenter import (
    SILENCE_MS,
    Heard,
    Segmenter,
    Utterances,
    checked_silence,
)
from orchestrator.runtime.ports import Microphone, ServiceError

UPLOAD_TIMEOUT_S = 20


class _Transcript(Answer, gc=False):
    type: str = "transcript.text.done"
    text: str | None = None


_DECODER = msgspec.json.Decoder(_Transcript)


class OpenAITranscription(OpenAIEndpoint):
    """An `Asr` that uploads each utterance once `silence_ms` of quiet has ended it."""

    def __init__(
        self,
        model: str,
        *,
        url: str | None = None,
        api_key: str | None = None,
        api_key_env: str | None = None,
        language: str | None = None,
        silence_ms: int = SILENCE_MS,
    ) -> None:
        super().__init__("/audio/transcriptions", model, url, api_key, api_key_env)
        self._silence_ms = checked_silence(silence_ms)
        self._fields = {"model": self.model, "response_format": "json"}
        if language:
            takes_a_list = self.model.startswith("gpt-transcribe")
            self._fields["languages[]" if takes_a_list else "language"] = language

    async def __call__(self, microphone: Microphone) -> AsyncGenerator[Heard]:
        """Listen until closed or cancelled. Each utterance gets one final, in spoken order."""
        segmenter, utterances = Segmenter(microphone.rate, self._silence_ms), Utterances()
        microphone.pipe(lambda frame: utterances.add(segmenter.feed(frame)))
        transcribe = partial(self._transcribe, microphone.rate)
        async with aclosing(utterances.transcribed(transcribe)) as stream:
            async for heard in stream:
                yield heard

    async def _transcribe(self, rate: int, pcm: bytes) -> str:
        try:
            async with asyncio.timeout(UPLOAD_TIMEOUT_S):
                return await self._upload(_as_wav(pcm, rate))
        except TimeoutError:
            raise ServiceError("timeout", f"no transcript within {UPLOAD_TIMEOUT_S} s") from None

    async def _upload(self, wav: bytes) -> str:
        files = {"file": ("speech.wav", wav, "audio/wav")}
        text = None
        async with (
            self.request("POST", self.url, data=self._fields, files=files) as response,
            aclosing(read_documents(response)) as documents,
        ):
            async for document in documents:
                if document != DONE:
                    answer = read_answer(_DECODER, document)
                    text = answer.text if answer.type == "transcript.text.done" else text
            if text is None:
                raise ServiceError("malformed", "the answer holds no finished transcript")
        return text


def _as_wav(pcm: bytes, rate: int) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as wav:
        wav.setparams((1, 2, rate, 0, "NONE", ""))
        wav.writeframes(pcm)
    return file.getvalue()
