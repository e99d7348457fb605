"""An ASR behind an OpenAI-compatible /audio/transcriptions."""

import io
import wave
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import Unpack

import msgspec

from orchestrator.errors import ServiceError
from orchestrator.providers.network.http import read_documents
from orchestrator.providers.network.settings import Query, Settings, flat_fields
from orchestrator.providers.openai.endpoint import DONE, Answer, OpenAIEndpoint, read_answer
from orchestrator.providers.openai.protocol import takes_languages
from orchestrator.providers.segmenter import (
    SILENCE_MS,
    Segmenter,
    checked_silence,
    transcribed,
)
from orchestrator.runtime.bot import RATES
from orchestrator.runtime.ports import Asr, Heard, Microphone
from orchestrator.text.language import base_code

UPLOAD_TIMEOUT_S = 20


class _Transcript(Answer):
    type: str = "transcript.text.done"
    text: str | None = None


_DECODER = msgspec.json.Decoder(_Transcript)


class OpenAITranscription(OpenAIEndpoint):
    """An ASR behind an OpenAI-compatible `/audio/transcriptions`. Its key is in `OPENAI_API_KEY`.

    - `model` is the server's name for the model.
    - `language` is an ISO 639-1 code. It defaults to the bot's language if you chose one, and
      otherwise the server detects it.
    - `silence_ms` is the pause that ends an utterance, from 100 to 5000. The bot's voice detector
      can end one sooner. This pause is part of the endpointing wait, and is not added to it.
    - `options` add form fields, such as `prompt`. They cannot set `model`, `file` or
      `response_format`.

    An utterance begins after 80 ms above a threshold, and is uploaded as WAV with the 300 ms before
    it. The threshold is 2.5 times the quietest 20 ms of the last 2 s, kept between RMS 300 and
    1800. So quieter speech is missed, and any louder sound counts as speech.

    Making one raises `ConfigError` for a missing key or a bad setting.
    """

    path = "/audio/transcriptions"
    mic_rates = RATES
    reserved = ("file", "response_format")

    def __init__(
        self,
        model: str,
        *,
        language: str | None = None,
        silence_ms: int = SILENCE_MS,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(model, **settings)
        self.pause_ms = checked_silence(silence_ms)
        self._language = language
        self._fields(language)  # A bad option is refused now.

    def _fields(self, language: str | None) -> Query:
        key = "languages[]" if takes_languages(self.model) else "language"
        named = {key: language} if language else {}
        return flat_fields(self.with_options(response_format="json", **named))

    def in_language(self, code: str) -> Asr:
        """This ASR for a bot's language, unless it has its own."""
        is_set = self._language is not None or self.options.keys() & {"language", "languages[]"}
        return self if is_set else partial(self, language=base_code(code))

    def __call__(self, microphone: Microphone, language: str = "") -> AsyncGenerator[Heard]:
        """Listen until closed or cancelled, either of which abandons the upload in flight.

        Each utterance gets one final, in spoken order. Raises `ServiceError` if an upload fails or
        takes over 20 s, or if over 32 utterances are waiting.
        """
        segmenter = Segmenter(microphone.rate, self.pause_ms)
        transcribe = partial(
            self._transcribe, self._fields(language or self._language), microphone.rate
        )
        return transcribed(microphone, segmenter, transcribe, UPLOAD_TIMEOUT_S)

    async def _transcribe(self, fields: Query, rate: int, pcm: bytes) -> str:
        files = {"file": ("speech.wav", _as_wav(pcm, rate), "audio/wav")}
        text = None
        async with (
            self.request("POST", self.url, data=fields, files=files) as response,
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
