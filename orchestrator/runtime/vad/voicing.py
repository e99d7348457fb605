"""The default voice detector. Speech begins with a voice's pitch, and goes on with any sound."""

import numpy as np

from orchestrator.runtime.vad.spectra import (
    FRAME_MS,
    SILENCE,
    Floats,
    Noise,
    is_tone,
    periodicity,
    power_of,
)
from orchestrator.runtime.vad.stretches import MIN_SPEECH_MS, WINDOW_MS

# Ratios are of power. Some band of 333 Hz must be this far over the noise.
BEGINS, GOES_ON = 5, 3
BAND_BINS = 16
# The least RMS to begin and to go on: -58 and -69 dBFS. A fainter voice is not at the microphone.
FAINT, SILENT = 40, 12
# What is 40 dB under the voice is the room's echo, or someone else.
UNDER_VOICE = 1e-4
# The periodicity of a voice. A breath's is lower.
VOICED = 0.33
# The longest that speech goes without voice, as in "sixths" or "it's still".
UNVOICED_MS = 320
# Noise hides soft sounds, so speech is held for a while if it is not this far over the noise.
CLEAR = 2000
HELD_MS = 96
# On a noisy line, a voice this far under the caller's loudest (16 dB) is someone else's. That level
# fades by 0.2 dB a second.
BYSTANDER = 0.025
FADE = 0.955 ** (WINDOW_MS / 1000)
# Where so few samples differ from the last, there is digital silence or a generated square wave.
FLAT = 0.05


class Voicing:
    """A `Vad` that needs numpy and no model."""

    def __init__(self, rate: int) -> None:
        self._frame = np.zeros(rate * FRAME_MS // 1000)
        self._noise = Noise()
        self._was_tone = False
        self._caller = 0.0
        self._reset()

    def _reset(self) -> None:
        self._begun_ms = self._unvoiced_ms = self._quiet_ms = 0
        self._loudest = 0.0

    def __call__(self, window: bytes) -> bool:
        samples = np.frombuffer(window, np.int16)
        self._frame = np.concatenate((self._frame[len(samples) :], samples))
        is_flat = np.count_nonzero(samples[1:] != samples[:-1]) < FLAT * len(samples)
        power = SILENCE if is_flat else power_of(self._frame)
        noise = self._noise.follow(power)
        speaking = self._begun_ms >= MIN_SPEECH_MS
        is_sound = not is_flat and self._stands_out(power, noise, speaking)
        is_voiced = is_sound and periodicity(power, noise) > VOICED
        is_voiced = self._is_callers(power.sum() * is_voiced, noise.sum())
        if speaking:
            return self._goes_on(is_sound, is_voiced, power, noise)
        # A tone's edges are no tone. Its start is left out of the frame, and its end passed over.
        was_tone = self._was_tone
        self._was_tone = is_voiced and is_tone(power_of(self._frame, len(samples)), noise)
        begins = is_voiced and not (was_tone or self._was_tone)
        self._begun_ms = self._begun_ms + WINDOW_MS if begins else 0
        return begins

    def _is_callers(self, voice: float, noise: float) -> bool:
        self._caller = max(voice, self._caller * FADE)
        is_noisy = self._caller < CLEAR * noise
        return bool(voice > BYSTANDER * self._caller * is_noisy)

    def _stands_out(self, power: Floats, noise: Floats, speaking: bool) -> bool:
        if power.sum() < max((SILENT if speaking else FAINT) ** 2, UNDER_VOICE * self._loudest):
            return False
        bands = (power / noise).reshape(-1, BAND_BINS).sum(axis=1)
        return bool(bands.max() > (GOES_ON if speaking else BEGINS) * BAND_BINS)

    def _goes_on(self, is_sound: bool, is_voiced: bool, power: Floats, noise: Floats) -> bool:
        self._unvoiced_ms = 0 if is_voiced else self._unvoiced_ms + WINDOW_MS
        self._quiet_ms = 0 if is_sound else self._quiet_ms + WINDOW_MS
        if self._unvoiced_ms > UNVOICED_MS:
            self._reset()
            return False
        self._loudest = max(self._loudest, power.sum())
        return is_sound or (self._quiet_ms <= HELD_MS and bool(self._loudest < CLEAR * noise.sum()))
