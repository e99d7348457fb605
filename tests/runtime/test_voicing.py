"""The default voice detector, on made sounds and one recorded sentence."""

import numpy as np
import pytest

from bench.detectors import PHONE, by_phone, noise, stretches
from orchestrator.runtime.vad.voicing import Voicing
from orchestrator.testing.voice import voice
from tests.runtime.test_vad import speech

KEYS = [(low, high) for low in (697, 770, 852, 941) for high in (1209, 1336, 1477)]
SIGNALS = [(200,), (425,), (1000,), (2100,), (350, 440), (440, 480), (480, 620)]


def tones(ms, *hertz):
    return sum(np.sin(2 * np.pi * it * np.arange(ms * 8) / PHONE) for it in hertz)


def spaced(sounds, gap_ms):
    return np.concatenate([np.pad(sound, (gap_ms * 8, 0)) for sound in sounds])


def hum(mains):
    return sum(800 / n * tones(4000, n * mains) for n in range(1, 20))


def breath(seed):
    hz, spectrum = np.fft.rfftfreq(4000, 1 / PHONE), np.fft.rfft(noise(4000, 0, seed))
    formants = sum(1 / np.hypot(1, (hz - it) / 150) for it in (700, 1500, 2600))
    return 2000 * np.fft.irfft(spectrum * formants) * np.hanning(4000)


def vowel(pitch, ms=400):
    """Its pitch falls by a tenth."""
    phase = 2 * np.pi * np.cumsum(np.linspace(pitch, 0.9 * pitch, ms * 8)) / PHONE
    return sum(2000 / n * np.sin(n * phase) for n in range(1, 3400 // pitch))


NOT_SPEECH = {
    **{f"noise of slope {n}": 2000 * noise(10 * PHONE, n, n) for n in range(3)},
    "noise that sets in": spaced([2000 * noise(3 * PHONE, n, n) for n in range(3)], 2000),
    **{f"hum at {mains} Hz": hum(mains) for mains in (50, 60, 120)},
    "clicks": spaced([9000 * noise(160, 0, n) * 0.9 ** np.arange(160) for n in range(30)], 90),
    "breaths": spaced(map(breath, range(10)), 900),
    "keys": spaced([3000 * tones(ms, *key) for key in KEYS for ms in (70, 150)], 55),
    "signals": spaced([4000 * tones(500, *signal) for signal in SIGNALS], 310),
}


@pytest.mark.parametrize("hiss", [0, 100])
@pytest.mark.parametrize("name", NOT_SPEECH)
async def test_what_else_is_on_a_line_is_no_speech(name, hiss):
    sound = NOT_SPEECH[name]
    assert await stretches(Voicing, by_phone(sound + hiss * noise(len(sound), 1, 9)), PHONE) == []


@pytest.mark.parametrize("rate", [8000, 16_000, 24_000, 48_000])
async def test_the_test_voice_is_no_speech_wherever_it_starts_and_stops(rate):
    pieces = [np.frombuffer(voice(1, ms, rate), np.int16) for ms in range(20, 400, 13)]
    assert await stretches(Voicing, spaced(pieces, 45), rate) == []


@pytest.mark.parametrize("gain", [0.03, 1, 30])
@pytest.mark.parametrize("pitch", [80, 120, 220, 350])
async def test_a_deep_or_high_voice_is_found_faint_or_clipped(pitch, gain):
    sound = by_phone(np.pad(gain * 2 * vowel(pitch), PHONE))
    [found] = await stretches(Voicing, sound, PHONE)
    assert 1000 < found.start_reported <= 1100
    assert 1480 <= found.end_reported <= 1540


@pytest.mark.parametrize("snr", [40, 20, 10, 5])
@pytest.mark.parametrize("slope", [0, 1, 2])
async def test_speech_is_found_in_noise_of_any_colour(slope, snr):
    spoken = np.frombuffer(speech(PHONE), np.int16)
    sound = np.pad(spoken, PHONE) + 0.0
    sound += noise(len(sound), slope, 1) * spoken.std() / 10 ** (snr / 20)
    found = await stretches(Voicing, by_phone(sound), PHONE)
    assert 1000 < found[0].start_reported <= 1160
    assert found[-1].end == pytest.approx(1000 + len(spoken) / 8, abs=150)


async def test_an_unvoiced_ending_is_kept_but_a_noise_that_stays_is_not():
    async def end(hiss_ms):
        sound = spaced([vowel(120), 200 * noise(hiss_ms * 8, 0, 1)], 50)
        [found] = await stretches(Voicing, np.pad(sound, PHONE), PHONE)
        return found.end - 1500

    assert await end(200) == pytest.approx(200, abs=32)
    assert await end(3000) < 350


async def test_a_hum_that_sets_in_is_soon_taken_for_noise():
    found = await stretches(Voicing, by_phone(spaced([hum(120)], 1000)), PHONE)
    assert all(it.end < 3200 for it in found)


@pytest.mark.parametrize(("hiss", "counts"), [(0, True), (120, False)])
async def test_on_a_noisy_line_a_much_fainter_voice_is_not_the_callers(hiss, counts):
    sound = spaced([2 * vowel(120), vowel(200) / 4, vowel(120), np.zeros(8)], 1500)
    found = await stretches(Voicing, sound + hiss * noise(len(sound), 1, 9), PHONE)
    heard = [any(it.start < ms < it.end for it in found) for ms in (1700, 3600, 5500)]
    assert heard == [True, counts, True]
