"""Finds, loads and runs a Smart Turn model. Everything here blocks."""

from pathlib import Path

import numpy as np
import soxr
from faster_whisper.feature_extractor import FeatureExtractor
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession, SessionOptions

from orchestrator.errors import ConfigError
from orchestrator.providers.local.loading import fetching, loading

FILE = "smart-turn-v3.2-cpu.onnx"
RATE = 16_000
# The model takes Whisper's features of exactly this much sound, with the pause at its end.
SAMPLES = 8 * RATE


class Classifier:
    def __init__(self, model: str) -> None:
        path, options = _find(model), SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._features = FeatureExtractor()
        # Row by row: on the whole matrix, BLAS starts threads whose spinning doubles a run's CPU.
        self._features.mel_filters = self._features.mel_filters[:, None]
        with loading(model, "Smart Turn model"):
            self._session = InferenceSession(str(path), options, ["CPUExecutionProvider"])
            self(bytes(RATE), RATE // 2)  # The first run is slow, and shows a wrong model.

    def __call__(self, pcm: bytes, rate: int) -> float:
        sound = np.frombuffer(pcm, np.int16) / np.float32(32768)
        sound = (sound if rate == RATE else soxr.resample(sound, rate, RATE))[-SAMPLES:]
        window = np.pad(sound, (SAMPLES - len(sound), 0))
        window = (window - window.mean()) / np.sqrt(window.var() + 1e-7)
        features = self._features(window, padding=0).swapaxes(0, 1)
        return float(self._session.run(None, {"input_features": features})[0].item())


def _find(model: str) -> Path:
    path = Path(model).expanduser()
    if path.is_dir():
        found = [path / FILE] if (path / FILE).exists() else list(path.glob("*.onnx"))
        if len(found) != 1:
            raise ConfigError(f"{path} must hold {FILE}, or just one ONNX file")
        return found[0]
    if path.is_file():
        return path
    if path.suffix == ".onnx" or model.startswith(("/", ".", "~")):
        raise ConfigError(f"{model}: there is no such file or folder")
    with fetching(model):
        return Path(hf_hub_download(model, FILE))
