"""Loads and runs a Smart Turn model. Everything here blocks."""

import numpy as np
import soxr
from faster_whisper.feature_extractor import FeatureExtractor

from orchestrator.providers.local.loading import loading
from orchestrator.providers.local.onnx_model import open_model

FILE = "smart-turn-v3.2-cpu.onnx"
RATE = 16_000
# The model takes Whisper's features of exactly this much sound, with the pause at its end.
SAMPLES = 8 * RATE


class Classifier:
    def __init__(self, model: str) -> None:
        self._features = FeatureExtractor()
        # Row by row: on the whole matrix, BLAS starts threads whose spinning doubles a run's CPU.
        self._features.mel_filters = self._features.mel_filters[:, None]
        with loading(model, "Smart Turn model"):
            self._session = open_model(model, FILE)
            self(bytes(RATE), RATE // 2)  # The first run is slow, and shows a wrong model.

    def __call__(self, pcm: bytes, rate: int) -> float:
        sound = np.frombuffer(pcm, np.int16) / np.float32(32768)
        sound = (sound if rate == RATE else soxr.resample(sound, rate, RATE))[-SAMPLES:]
        window = np.pad(sound, (SAMPLES - len(sound), 0))
        window = (window - window.mean()) / np.sqrt(window.var() + 1e-7)
        features = self._features(window, padding=0).swapaxes(0, 1)
        return float(self._session.run(None, {"input_features": features})[0].item())
