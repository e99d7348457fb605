"""Recordings as people save them."""

import numpy as np
import pytest
import soundfile

from orchestrator import ConfigError
from orchestrator.transports.wav import read_wav

TONE = np.sin(np.arange(8000) / 9) / 2


@pytest.mark.parametrize(
    ("container", "encoding", "error"),
    [
        *[("WAV", it, 1) for it in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")],
        *[("WAV", it, 600) for it in ("PCM_U8", "ULAW", "ALAW")],
        *[(it, "PCM_24", 1) for it in ("WAVEX", "RF64", "FLAC")],
    ],
)
@pytest.mark.parametrize("channels", [1, 4])
def test_every_encoding_gives_the_same_sound(tmp_path, container, encoding, error, channels):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.tile(TONE[:, None], channels), 8000, encoding, format=container)
    read = read_wav(path)
    assert read.rate == 8000
    assert np.frombuffer(read.pcm, "<i2") == pytest.approx(TONE * 32768, abs=error)


def test_floats_past_full_scale_are_clipped(tmp_path):
    soundfile.write(tmp_path / "a.wav", [1.0, 3.0, -np.inf, np.nan], 8000, "FLOAT")
    pcm = read_wav(tmp_path / "a.wav").pcm
    assert list(np.frombuffer(pcm, "<i2")) == [32767, 32767, -32768, 0]


@pytest.mark.parametrize(
    ("sound", "rate", "cause"), [(TONE, 500, "500 Hz"), ([], 8000, "no sound")]
)
def test_what_cannot_be_played_is_named(tmp_path, sound, rate, cause):
    soundfile.write(tmp_path / "a.wav", sound, rate)
    with pytest.raises(ConfigError, match=f"a.wav: .*{cause}"):
        read_wav(tmp_path / "a.wav")
