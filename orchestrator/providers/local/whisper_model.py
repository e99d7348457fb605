"""Finds, loads and runs a Whisper model. Everything here blocks."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import soxr
from faster_whisper import WhisperModel, download_model
from huggingface_hub import snapshot_download

from orchestrator.errors import ConfigError
from orchestrator.providers.local.loading import fetching, loading
from orchestrator.providers.local.whisper_weights import convert

RATE = 16_000

# Noise can set Whisper repeating itself. No speech needs more tokens than this.
_TOKENS_A_SECOND = 14
_SPARE_TOKENS = 16
# Whisper takes a faint word for silence, and a greedy search often mishears a short one.
_PEAK, _MOST_GAIN = 0.5, 50
_BEAMS = 5
_FILES = ["*config.json", "tokenizer.json", "vocabulary.*", "model.bin", "model.safetensors"]


class Transcriber:
    def __init__(self, model: str, device: str) -> None:
        folder = _find(model)
        with loading(model, "Whisper model"):
            self._model = _load(folder, device)
        self._name = model

    def checked(self, language: str) -> str:
        if (code := language.strip().lower()) not in self._model.supported_languages:
            raise ConfigError(f"{self._name} has no language {language!r}: give a code such as en")
        return code

    def __call__(self, rate: int, pcm: bytes, language: str | None = None) -> str:
        samples = soxr.resample(np.frombuffer(pcm, np.int16) / np.float32(32768), rate, RATE)
        samples *= _PEAK / max(np.abs(samples).max(initial=0), _PEAK / _MOST_GAIN)
        segments, _ = self._model.transcribe(
            samples,
            language=language,
            beam_size=_BEAMS,
            temperature=0,
            without_timestamps=True,
            condition_on_previous_text=False,
            max_new_tokens=_SPARE_TOKENS + _TOKENS_A_SECOND * min(30, len(samples) // RATE + 1),
        )
        return "".join(segment.text for segment in segments)


def _find(model: str) -> Path:
    if (folder := Path(model).expanduser()).is_dir():
        return folder
    with fetching(model):
        if "/" not in model:
            return Path(download_model(model))
        return Path(snapshot_download(model, allow_patterns=_FILES))


def _load(folder: Path, device: str) -> Any:
    if (folder / "model.bin").exists():
        return WhisperModel(str(folder), device, compute_type="auto")
    if not (folder / "model.safetensors").exists():
        raise ConfigError(f"{folder} holds neither model.bin nor model.safetensors")
    with TemporaryDirectory() as converted:
        convert(folder, Path(converted))
        return WhisperModel(converted, device, compute_type="auto")
