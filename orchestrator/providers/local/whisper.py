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
    """An ASR on this machine. All its calls share one model, on one thread.

    - `model` is a folder, a repository on Hugging Face, or a size that faster-whisper knows, such
      as `small.en`. A folder or repository holds CTranslate2's `model.bin`, or one
      `model.safetensors` as OpenAI publishes it. The second kind is converted to 8 bits at each
      start, so for a large model take one that is already converted.
    - `language` is a code such as `en`. It defaults to the bot's language if you chose one.
      Otherwise it is detected in each utterance, which is slower and less sure.
    - `silence_ms` is the pause that ends an utterance, from 100 to 5000. It is part of the
      endpointing wait, and is not added to it.
    - `device` is `cpu`, or `cuda`, which is untested.

    The default voice detector cuts the utterances, whichever detector the bot has. Each is brought
    to one loudness before it is transcribed.

    Making one fetches and loads its model, and blocks until that is done. It raises `ConfigError`
    for a bad setting, a missing `local` extra, or a model that cannot be found or loaded.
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
