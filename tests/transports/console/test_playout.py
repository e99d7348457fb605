import numpy as np
import pytest

from orchestrator.testing import voice, voices_in
from orchestrator.transports.console.playout import Playout

MS = 48


class Device:
    """Takes 10 ms at a time, each of which sounds 50 ms later."""

    def __init__(self, rate=24_000):
        self.ms, self.rate, self.tape = 0, rate, b""
        self.playout = Playout(24_000, lambda: self.ms / 1000)
        self._fill = self.playout.filler(rate)

    def run(self, ms):
        for _ in range(ms // 10):
            buffer = bytearray(b"\xff" * (2 * (self.rate // 100)))
            self._fill(memoryview(buffer), 0.05)
            self.tape += buffer
            self.ms += 10
        return self.playout.position() / MS


def test_the_position_waits_for_the_latency_and_leaves_out_gaps():
    device = Device()
    device.playout.play(voice(1, 95))
    assert [device.run(ms) for ms in (50, 30, 500)] == [0, 30, 95]
    device.playout.play(voice(2, 100))
    assert device.run(60) == 105
    device.ms += 3
    assert device.run(0) == 108


def test_after_a_clear_the_position_is_all_that_will_ever_be_heard():
    device = Device()
    device.playout.play(voice(1, 5000))
    assert device.run(200) == 150
    device.playout.clear()
    assert device.run(0) == 200
    device.playout.play(voice(2, 100))
    assert [device.run(ms) for ms in (50, 500)] == [200, 300]
    assert voices_in(device.tape) == [(1, 200), (2, 100)]


def test_a_device_that_stops_taking_audio_stops_the_position():
    device = Device()
    device.playout.play(voice(1, 5000))
    device.run(100)
    device.ms += 9000
    assert device.run(0) == 100


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100, 48_000])
def test_another_rate_keeps_the_pitch_the_length_and_the_count(rate):
    device = Device(rate)
    tone = 8000 * np.sin(2 * np.pi * 440 * np.arange(24_000) / 24_000)
    device.playout.play(tone.astype("<i2").tobytes())
    assert device.run(550) == pytest.approx(500, abs=2)
    assert device.run(650) == 1000
    heard = np.frombuffer(device.tape, "<i2").astype(float)
    assert np.abs(np.fft.rfft(heard, rate)).argmax() == 440
    assert np.ptp(np.flatnonzero(np.abs(heard) > 400)) / rate == pytest.approx(1, abs=0.002)
    assert np.abs(np.diff(heard)).max() < 1.2 * 8000 * 2 * np.pi * 440 / rate
