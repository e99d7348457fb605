"""Silero's voice detector, as a stream. Its weights come with faster-whisper."""

from collections.abc import Callable
from typing import Any

import numpy as np
import soxr
from faster_whisper.vad import get_vad_model

from orchestrator.providers.local.whisper_model import RATE, as_floats
from orchestrator.providers.segmenter import Found, Segmenter

# Speech must be likelier to begin than to go on, or a soft syllable would end it.
BEGINS = 0.5
GOES_ON = 0.35
_CONTEXT_SAMPLES = 64


class Silero:
    def __init__(self) -> None:
        # faster-whisper's own wrapper forgets the model's state between calls.
        self._session = get_vad_model().session

    def stream(self, rate: int, silence_ms: int) -> Callable[[bytes], list[Found]]:
        """`Segmenter.feed` for one microphone. Its utterances are at Whisper's rate."""
        segmenter = Segmenter(RATE, silence_ms, _Detector(self._session))
        if rate == RATE:
            return segmenter.feed
        resampler = soxr.ResampleStream(rate, RATE, 1, dtype="int16")

        def feed(frame: bytes) -> list[Found]:
            pcm = frame and resampler.resample_chunk(np.frombuffer(frame, np.int16)).tobytes()
            held_back = frame and not pcm
            return [] if held_back else segmenter.feed(pcm)

        return feed


class _Detector:
    window_ms = 32

    def __init__(self, session: Any) -> None:
        self._session = session
        self._h = self._c = np.zeros((1, 1, 128), np.float32)
        self._context = bytes(2 * _CONTEXT_SAMPLES)
        self._speaking = False

    def __call__(self, window: bytes) -> bool:
        inputs = {"input": as_floats(self._context + window)[None], "h": self._h, "c": self._c}
        chance, self._h, self._c = self._session.run(None, inputs)
        self._context = window[-2 * _CONTEXT_SAMPLES :]
        self._speaking = float(chance.item()) >= (GOES_ON if self._speaking else BEGINS)
        return self._speaking
