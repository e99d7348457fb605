import numpy as np
import pytest

from orchestrator.runtime.resampling import resampler

RATES = [(8000, 16_000), (24_000, 8000), (22_050, 8000), (44_100, 16_000), (8000, 24_001)]


def tone(hz, rate, level=10_000):
    return (level * np.sin(2 * np.pi * hz * np.arange(rate) / rate)).astype("<i2").tobytes()


@pytest.mark.parametrize(("given", "wanted"), RATES)
def test_nothing_is_held_back_and_the_pieces_do_not_matter(given, wanted):
    pcm, resample, out = tone(440, given), resampler(given, wanted), b""
    edges = np.cumsum(np.random.default_rng(0).integers(0, 400, 30)) * 2
    for start, end in zip([0, *edges], [*edges, len(pcm)], strict=True):
        out += resample(pcm[start:end])
        assert len(out) / 2 == pytest.approx(end / 2 * wanted / given, abs=1)
    assert out == resampler(given, wanted)(pcm)


@pytest.mark.parametrize(("given", "wanted"), RATES)
@pytest.mark.parametrize("hz", [300, 3200])
def test_a_tone_of_speech_comes_out_clean_within_2_ms(given, wanted, hz):
    out = np.frombuffer(resampler(given, wanted)(tone(hz, given)), "<i2")
    times = np.arange(wanted) / wanted
    errors = [
        np.abs(out - 10_000 * np.sin(2 * np.pi * hz * (times - late / given)))[200:].max()
        for late in range(given // 480 + 1)
    ]
    assert min(errors) < 60


def test_what_the_lower_rate_cannot_carry_does_not_fold_into_speech():
    out = np.frombuffer(resampler(24_000, 8000)(tone(4600, 24_000)), "<i2")
    assert np.abs(out[100:]).max() < 20


def test_an_overshoot_is_clipped_and_does_not_wrap():
    out = np.frombuffer(resampler(8000, 16_000)(b"\xff\x7f" * 200), "<i2")
    assert out[34:].min() > 25_000
