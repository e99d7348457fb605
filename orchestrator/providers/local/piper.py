"""A TTS on this machine. Piper, which it imports, is licensed under the GPL, version 3 or later."""

from collections.abc import AsyncGenerator
from functools import partial

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.providers.local.loading import Worker
from orchestrator.runtime.bot import RATES, DefaultRate
from orchestrator.runtime.extras import need_extra
from turn_events.inputs import WordTiming

DEFAULT_VOICE = "en_US-ljspeech-medium"
MAX_CHARS = 1000
"""The characters in one speech chunk or fixed message for Piper."""


class Piper:
    """A TTS on this machine, with word timings. Piper is licensed under the GPL, version 3 or
    later.

    - `voice` is a voice in `rhasspy/piper-voices`, or an `.onnx` file with its `.onnx.json` beside
      it.
    - `sample_rate` is the rate that the voice is resampled to. Left unset, it follows the bot's
      rate. If you set it, it must equal the bot's.

    The timings come from Piper's phonemes. In text without spaces they are estimated.

    Making one fetches and loads its model, and blocks until that is done. It raises `ConfigError`
    for a bad setting, a missing `local` extra, or a model that cannot be found or loaded.
    """

    name = "piper"
    sample_rates = RATES

    def __init__(self, voice: str = DEFAULT_VOICE, *, sample_rate: int = DefaultRate.VOICE) -> None:
        if int(sample_rate) not in RATES:
            raise ConfigError(f"sample_rate must be from {RATES[0]} to {RATES[-1]}")
        need_extra("local", "local speech", "piper", "onnx", "huggingface_hub", "soxr")
        from orchestrator.providers.local.piper_model import Synthesizer

        self.model = voice.strip()
        self.sample_rate = sample_rate
        self._synthesizer = Synthesizer(self.model)
        self._worker = Worker()  # A turn has one chunk at a time here, which bounds its queue.

    def __repr__(self) -> str:
        return f"Piper({self.model!r})"

    async def __call__(self, text: str, sample_rate: int = 0) -> AsyncGenerator[bytes | WordTiming]:
        """Speak `text` as mono PCM16, after the time at which each word ends.

        Raises `ServiceError` for over 1,000 characters. If it is cancelled, a synthesis that has
        begun is left to its thread.
        """
        if len(text) > MAX_CHARS:
            raise ServiceError("service", f"Piper speaks at most {MAX_CHARS} characters at once")
        speak = partial(self._synthesizer, rate=int(sample_rate or self.sample_rate))
        timings, pcm = await self._worker.run(speak, text)
        for timing in timings:
            yield timing
        yield pcm
