"""An ASR behind an OpenAI-compatible /audio/transcriptions."""

import asyncio
import io
import wave
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec

from orchestrator.providers.http import read_documents
from orchestrator.providers.openai_endpoint import DONE, Answer, OpenAIEndpoint, read_answer
from orchestrator.providers.openai_segmenter import SILENCE_MS, Segmenter, Utterance
from orchestrator.runtime.ports import ConfigError, Microphone, ServiceError
from turn_events.inputs import SpeechEnded, SpeechStarted, UserText

UPLOAD_TIMEOUT_S = 20
MAX_WAITING = 32

Heard = SpeechStarted | SpeechEnded | UserText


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
        if not 100 <= silence_ms <= 5000:
            raise ConfigError(f"silence_ms must be from 100 to 5000, not {silence_ms}")
        self._silence_ms = silence_ms
        self._fields = {"model": self.model, "response_format": "json"}
        if language:
            takes_a_list = self.model.startswith("gpt-transcribe")
            self._fields["languages[]" if takes_a_list else "language"] = language

    async def __call__(self, microphone: Microphone) -> AsyncGenerator[Heard]:
        """Listen until closed or cancelled. Each utterance gets one final, in spoken order."""
        listener = _Listener(Segmenter(microphone.rate, self._silence_ms))
        microphone.pipe(listener.hear)
        upload: asyncio.Task[UserText] | None = None
        try:
            while True:
                if listener.events:
                    yield listener.events.popleft()
                elif listener.overflowed:
                    raise ServiceError("timeout", f"over {MAX_WAITING} utterances are waiting")
                elif upload and upload.done():
                    yield upload.result()
                    upload = None
                elif listener.utterances and not upload:
                    utterance = listener.utterances.popleft()
                    upload = asyncio.create_task(self._transcribe(utterance, microphone.rate))
                    upload.add_done_callback(lambda _: listener.changed.set())
                else:
                    listener.changed.clear()
                    await listener.changed.wait()
        finally:
            if upload:
                upload.cancel()
                await asyncio.gather(upload, return_exceptions=True)

    async def _transcribe(self, utterance: Utterance, rate: int) -> UserText:
        try:
            async with asyncio.timeout(UPLOAD_TIMEOUT_S):
                text = await self._upload(_as_wav(utterance.pcm, rate))
        except TimeoutError:
            raise ServiceError("timeout", f"no transcript within {UPLOAD_TIMEOUT_S} s") from None
        return UserText(text.strip(), audio_ms=utterance.start_ms)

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


class _Listener:
    """Takes frames as they come, so that speech is detected while an upload is in flight."""

    def __init__(self, segmenter: Segmenter) -> None:
        self.events: deque[Heard] = deque()
        self.utterances: deque[Utterance] = deque()
        self.changed = asyncio.Event()
        self.overflowed = False
        self._segmenter = segmenter

    def hear(self, frame: bytes) -> None:
        for found in self._segmenter.feed(frame):
            self.changed.set()
            if len(self.utterances) >= MAX_WAITING:
                self.overflowed = True
            elif isinstance(found, Utterance):
                self.events.append(SpeechEnded(found.end_ms))
                self.utterances.append(found)
            else:
                self.events.append(found)


def _as_wav(pcm: bytes, rate: int) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as wav:
        wav.setparams((1, 2, rate, 0, "NONE", ""))
        wav.writeframes(pcm)
    return file.getvalue()
