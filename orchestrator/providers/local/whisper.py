"""An ASR on this machine: the voice detector finds the speech, and Whisper transcribes it."""

from collections.abc import AsyncGenerator
from copy import copy
from functools import partial
from typing import Self

from orchestrator.providers.local.loading import Worker
from orchestrator.providers.segmenter import (
    SILENCE_MS,
    Segmenter,
    checked_silence,
    transcribed,
)
from orchestrator.runtime.bot import RATES
from orchestrator.runtime.extras import need_extra
from orchestrator.runtime.ports import Heard, Microphone
from orchestrator.runtime.vad.default import default_vad
from orchestrator.text.language import base_code

DEFAULT_MODEL = "openai/whisper-base"
TRANSCRIBE_TIMEOUT_S = 120


class Whisper:
    """An `Asr`. Making one fetches and loads its model, which all its calls then share.

    `model` is a folder, a repository on Hugging Face, or a size that faster-whisper knows.

    It raises `ConfigError` for a bad setting, a missing `local` extra, or a model that cannot be
    found or loaded.
    """

    name = "whisper"
    mic_rates = RATES

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        *,
        language: str | None = None,
        silence_ms: int = SILENCE_MS,
        device: str = "cpu",
    ) -> None:
        self.pause_ms = checked_silence(silence_ms)
        need_extra("local", "local speech", "faster_whisper", "safetensors", "soxr")
        from orchestrator.providers.local.whisper_model import Transcriber

        self.model = model.strip()
        self._transcriber = Transcriber(self.model, device)
        self._language = language and self._transcriber.checked(language)
        self._worker = Worker()  # A call has one job at a time here, which bounds its queue.

    def __repr__(self) -> str:
        return f"Whisper({self.model!r})"

    def in_language(self, code: str) -> Self:
        """This ASR for a bot's language, unless it has its own. The model is the same."""
        asr = copy(self)
        if self._language is None:
            asr._language = self._transcriber.checked(base_code(code))
        return asr

    def __call__(self, microphone: Microphone) -> AsyncGenerator[Heard]:
        """Listen until closed or cancelled. A transcription that has begun is left to its thread.

        Each utterance gets one final, in spoken order. Raises `ServiceError` if one takes over
        120 s, or if over 32 are waiting.
        """
        segmenter = Segmenter(microphone.rate, self.pause_ms, default_vad())
        transcribe = partial(
            self._worker.run,
            partial(self._transcriber, microphone.rate, language=self._language or None),
        )
        return transcribed(microphone, segmenter, transcribe, TRANSCRIBE_TIMEOUT_S)
