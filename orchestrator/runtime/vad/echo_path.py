"""Finds the delay and gain at which played audio comes back, by comparing spectrograms.

Power spectra survive what a waveform does not: a codec, a room, and two clocks that drift.
"""

from collections.abc import Callable
from functools import cache
from math import inf

import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Power = NDArray[np.float64]
"""A row for each step, and a column for each frequency."""
Audio = Callable[[float, float], tuple[bytes, int]]
"""Gives the PCM16 between two times, and its rate."""

_STEP_S = 0.016
# The telephone's band. Frames of one duration have the same bins at any sample rate.
_BINS = slice(10, 106)
# In steps. Jitter can make an echo seem to come before its source.
_LAGS = range(-6, 52)
_COMPARED, _JUDGED, _REVERBERATION = 48, 2, 16
# Correlations. An echo's first sound is too short to be sure of: a caller's may be as like it.
# So it must be close on an untried line, and striking to count against what is known of one.
_LIKELY, _CLOSE, _STRIKING = 0.55, 0.75, 0.85
_SURE, _SURE_STEPS = 0.7, 16
_REFIT_S = 0.25
# What a room leaves of a sound's power after each step.
_DECAY = 0.6
# Power this many times the expected is not echo or noise, and this share of it is another voice.
_MARGIN = 8
_VOICE_SHARE = 0.25
_MAX_GAIN = 2
# Noise spoils the likeness of an echo this faint, and few callers are so quiet.
_FAINT_GAIN = 0.004


class _Fit(Struct, frozen=True):
    delay_s: float
    gain: Power
    noise: Power


class EchoPath:
    """One line's way from the speaker to the microphone."""

    def __init__(self, heard: Audio, played: Audio) -> None:
        self._heard, self._played = heard, played
        self._known: _Fit | None = None
        self._enough: float | None = None
        """The likeness at which a sound passes for an echo, once the line has been tried."""
        self._fitted_at = -inf

    def delay_s(self, at: float) -> float | None:
        """None if there is no echo. One may be too faint for `explains` to have been asked."""
        fit = self._known or self._fit(at)
        return fit.delay_s if fit else None

    def explains(self, at: float) -> bool:
        """Whether the sound that ends then is no more than an echo."""
        if at < self._fitted_at + _REFIT_S and self._covers(self._known, at):
            return True
        return self._covers(self._fit(at), at) or self._covers(self._known, at)

    def _fit(self, at: float) -> _Fit | None:
        """Look for an echo in the sound up to then, and remember one that is beyond doubt."""
        self._fitted_at = at
        heard = _spectrogram(self._heard, at, _COMPARED)
        played = _spectrogram(self._played, at - _LAGS[0] * _STEP_S, _COMPARED + len(_LAGS) - 1)
        running = heard[-max(_JUDGED, int(at / _STEP_S) - 1) :]  # It has no noise before it began.
        noise = running[running.sum(1).argsort()[: len(running) // 5 + 1]].mean(0)
        sound = np.maximum(heard - 3 * noise, 0)
        correlations = _correlations(np.sqrt(sound), np.sqrt(played))
        best, known = int(correlations.argmax()), self._known
        likeness, delay_s = correlations[best], _LAGS[-1 - best] * _STEP_S
        source, levels = played[best : best + _COMPARED], sound.sum(1)
        if likeness < _LIKELY or sound.sum() > _MAX_GAIN * source.sum():
            if known and _MARGIN * heard.sum() < self._expected(known, at):
                self._known = None  # As when the caller picks up the handset.
            return None
        if likeness >= _SURE and (levels > levels.max() / 100).sum() >= _SURE_STEPS:
            earlier = slice(-2 * _JUDGED)  # The sound that is to be judged must not explain itself.
            self._known = _Fit(delay_s, _gain(heard[earlier], source[earlier]), noise)
            return self._known
        untried = _LIKELY if sound.sum() < _FAINT_GAIN * source.sum() else _CLOSE
        if likeness >= (_STRIKING if known else self._enough or untried):
            return _Fit(delay_s, _gain(heard, source), noise)
        return known and _Fit(delay_s, known.gain, noise)

    def probe(self, at: float) -> None:
        """Take the line for clean unless the sound up to then is likely to be an echo."""
        self._enough = _LIKELY
        if self._fit(at) is None:
            self._enough = _STRIKING

    def _expected(self, fit: _Fit, at: float) -> float:
        return float((_spectrogram(self._played, at - fit.delay_s, _COMPARED) * fit.gain).sum())

    def _covers(self, fit: _Fit | None, at: float) -> bool:
        if fit is None:
            return False
        heard = _spectrogram(self._heard, at, _JUDGED)
        played = _spectrogram(self._played, at - fit.delay_s + _STEP_S, _REVERBERATION)
        fading = _DECAY ** np.arange(_REVERBERATION)[:, None]
        ringing = np.maximum.accumulate(played / fading) * fading
        expected = _smoothed(ringing[-_JUDGED:], 3) * fit.gain + _smoothed(fit.noise, 9)
        return bool(np.maximum(heard - _MARGIN * expected, 0).sum() <= _VOICE_SHARE * heard.sum())


def _spectrogram(audio: Audio, end: float, steps: int) -> Power:
    pcm, rate = audio(end - (steps + 1) * _STEP_S, end)
    samples, size = np.frombuffer(pcm, "<i2"), int(2 * _STEP_S * rate)
    starts = np.arange(steps) * (len(samples) - size) // (steps - 1)
    spectra = np.fft.rfft(sliding_window_view(samples, size)[starts] * _taper(size))[:, _BINS]
    power: Power = np.square(np.abs(spectra))
    return power


@cache
def _taper(size: int) -> Power:
    return np.hanning(size) / size


def _correlations(heard: Power, played: Power) -> Power:
    """With each run of as many steps of `played`. What is steady in a bin counts for nothing."""
    heard, steps = heard - heard.mean(0), len(heard)
    runs = sliding_window_view(played, steps, axis=0)
    spreads = np.einsum("lft,lft->l", runs, runs) - np.square(runs.sum(2)).sum(1) / steps
    scales = np.sqrt(np.maximum(spreads, 0) * np.square(heard).sum())
    return np.asarray(np.einsum("lft,tf->l", runs, heard) / (scales + 1))


def _gain(heard: Power, played: Power) -> Power:
    """For each frequency. One at which little was played gets the gain of all."""
    back, out = _smoothed(heard.sum(0), 9), _smoothed(played.sum(0), 9)
    return np.asarray((back + back.mean() / 10) / (out + out.mean() / 10 + 1e-9))


def _smoothed(power: Power, bins: int) -> Power:
    return np.convolve(power.ravel(), np.full(bins, 1 / bins), "same").reshape(power.shape)
