"""What the power spectrum of a short frame says: its noise, its pitch, and whether it is a tone."""

from collections import deque
from functools import cache

import numpy as np
from numpy.fft import irfft, rfft, rfftfreq
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Long enough for three periods of a deep voice.
FRAME_MS = 48
# Spectra stop at the top of a phone line's band, so that they are alike at every sample rate.
_RATE = 8000
_HZ = rfftfreq(_RATE * FRAME_MS // 1000, 1 / _RATE)[:-1]
SILENCE = np.zeros(len(_HZ))

# The noise in a bin is its lowest smoothed power in the last 1.5 s or so, which speech never fills.
_SMOOTHING = 0.25
_BLOCK_FRAMES, _BLOCKS = 12, 4
_SETTLING_FRAMES = 6
_MEAN_OVER_LOWEST = 2
_LEAST_NOISE = 0.02

# A voice is at 65 to 440 Hz. Its harmonics are clearest below 2 kHz, and below 90 Hz is rumble.
_PERIODS = slice(_RATE // 440, _RATE // 65)
_HARMONICS = (_HZ > 90) / (1 + (_HZ / 2000) ** 4)
_FORMANT = np.hanning(47)
_NOISE_MARGIN = 1.5
_LEVELLED = 0.7

# DTMF and a line's signals are two tones at most. The taper spreads each over a few bins.
_TONES, _TONE_BINS = 2, 4
_TONE_OVER_NOISE = 6
_BESIDE_TONES = 0.001


def power_of(frame: Floats, last: int = 0) -> Floats:
    """Its sum is about the mean square of the frame, or of its `last` samples."""
    part = frame[-last:]
    power: Floats = np.abs(rfft(part * _taper(len(part)), len(frame))[: len(_HZ)]) ** 2
    return power


class Noise:
    """Follows one stream's noise by minimum statistics."""

    def __init__(self) -> None:
        self._smooth = self._lowest = self._block = SILENCE
        self._blocks = deque[Floats](maxlen=_BLOCKS)
        self._frames = 0

    def follow(self, power: Floats) -> Floats:
        """Its spectrum, given the next frame's."""
        self._frames += 1
        self._smooth = self._smooth + max(_SMOOTHING, 1 / self._frames) * (power - self._smooth)
        if self._frames <= _SETTLING_FRAMES:
            self._lowest = self._block = self._smooth
        self._block = np.minimum(self._block, self._smooth)
        if self._frames % _BLOCK_FRAMES == 0:
            self._blocks.append(self._block)
            self._lowest, self._block = np.min(self._blocks, axis=0), self._smooth
        lowest: Floats = np.minimum(self._lowest, self._block)
        return lowest * _MEAN_OVER_LOWEST + _LEAST_NOISE


def periodicity(power: Floats, noise: Floats) -> float:
    """From 0 to about 1: the autocorrelation of what is over the noise, at the likeliest pitch."""
    envelope = np.convolve(power + _LEAST_NOISE, _FORMANT, "same")
    # Noise is taken out by region: bin by bin, what is left of it would look like harmonics.
    share = np.maximum(1 - _NOISE_MARGIN * np.convolve(noise, _FORMANT, "same") / envelope, 0)
    # Formants are partly levelled, or the ringing of one would pass for a pitch.
    likeness = irfft(power * share * _HARMONICS / envelope**_LEVELLED, 2 * len(_HZ))
    return float((likeness[_PERIODS] * _untapering()).max() / (likeness[0] or 1))


def is_tone(power: Floats, noise: Floats) -> bool:
    rest = np.maximum(power - _TONE_OVER_NOISE * noise, 0)
    whole = rest.sum()
    for _ in range(_TONES):
        peak = int(rest.argmax())
        rest[max(0, peak - _TONE_BINS) : peak + _TONE_BINS + 1] = 0
    return bool(rest.sum() <= _BESIDE_TONES * whole)


@cache
def _taper(size: int) -> Floats:
    taper = np.hanning(size)
    return np.asarray(taper / np.sqrt(size / 2 * np.sum(taper**2)))


@cache
def _untapering() -> Floats:
    """The taper hides long periods. Undoing all of that would favour them in noise."""
    taper = _taper(2 * len(_HZ))
    likeness = np.correlate(taper, taper, "full")[len(taper) - 1 :]
    return np.asarray(np.sqrt(likeness[0] / likeness[_PERIODS]))
