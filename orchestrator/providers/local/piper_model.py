"""Finds, loads and runs a Piper voice. Everything here blocks."""

import re
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from orchestrator.errors import ConfigError
from orchestrator.providers.local.alignment import word_timings
from orchestrator.providers.local.loading import fetching, loading
from turn_events.inputs import WordTiming

VOICES = "rhasspy/piper-voices"

_VOICE_NAME = re.compile(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)")
# Piper reads [[...]] as phonemes, and its phonemizer stops at a NUL.
_NOT_TEXT = str.maketrans("[]\0", "() ")
# Piper scales each sentence to full level, and resampling overshoots that.
_SETTINGS = SynthesisConfig(volume=0.8)


class Synthesizer:
    def __init__(self, voice: str) -> None:
        path = _find(voice)
        with loading(voice, "Piper voice"):
            self._voice = PiperVoice.load(path, include_alignments=True)
            # The first run is slow, and shows whether the language's phonemizer works.
            self("1", 8000)

    def __call__(self, text: str, rate: int) -> tuple[list[WordTiming], bytes]:
        text = text.translate(_NOT_TEXT)
        sentences = list(self._voice.synthesize(text, _SETTINGS, include_alignments=True))
        if not sentences:  # Marks alone are a pause. No audio at all would be a failure.
            return [], bytes(2 * (rate // 10))
        samples = np.concatenate([sentence.audio_int16_array for sentence in sentences])
        pcm = soxr.resample(samples, self._voice.config.sample_rate, rate).tobytes()
        return self._timings(text, sentences), pcm

    def _timings(self, text: str, sentences: list[Any]) -> list[WordTiming]:
        if not all(sentence.phoneme_alignments for sentence in sentences):
            return []
        sounds = [sound for sentence in sentences for sound in sentence.phoneme_alignments]
        ends = accumulate(int(sound.num_samples) for sound in sounds)
        ends_ms = [end * 1000 // self._voice.config.sample_rate for end in ends]
        return word_timings(text, self._phonemes, [sound.phoneme for sound in sounds], ends_ms)

    def _phonemes(self, word: str) -> list[str]:
        return [phoneme for sentence in self._voice.phonemize(word) for phoneme in sentence]


def _find(voice: str) -> Path:
    if (path := Path(voice).expanduser()).is_file():
        return path
    if not (name := _VOICE_NAME.fullmatch(voice)):
        raise ConfigError(
            f"{voice} is neither an .onnx file nor a voice's name, such as en_GB-cori-high"
        )
    locale, language, speaker, quality = name.groups()
    file = f"{language}/{locale}/{speaker}/{quality}/{voice}.onnx"
    with fetching(voice):
        model = Path(hf_hub_download(VOICES, file))
        hf_hub_download(VOICES, f"{file}.json")
    return model
