"""The computer's loudspeaker or headphones."""

from typing import NoReturn, Self

from orchestrator.errors import ConfigError
from orchestrator.runtime.bot import RATES
from orchestrator.transports.console.devices import Choice, DeviceStream
from orchestrator.transports.console.playout import Playout


class DeviceSpeaker:
    """Plays on an output device: the default, or one chosen by index or by a part of its name.

    Its session opens and closes it. Opening raises `ConfigError` if PortAudio or the device is
    missing. Once the device is lost, `play`, `watch` and leaving raise `ServiceError`.

    A device that refuses `rate` is opened at its own, and the audio is resampled. It is asked for
    a buffer of 40 ms, and Bluetooth adds its own delay.
    """

    def __init__(self, device: Choice = None, rate: int = 24_000) -> None:
        self.rate = int(rate)
        if self.rate not in RATES:
            raise ConfigError(f"a speaker's rate is {RATES[0]} to {RATES[-1]} Hz, not {rate}")
        self._playout = Playout(self.rate)
        self._stream = DeviceStream("speaker", device, self.rate, self._playout.filler)

    def play(self, pcm: bytes) -> None:
        """Queue whole samples behind what is already queued."""
        if len(pcm) & 1:
            raise ValueError("audio is whole 16-bit samples")
        if lost := self._stream.lost:
            raise lost.reworded(str(lost))
        self._playout.play(pcm)

    def clear(self) -> None:
        """Throw away what is queued. The device's own buffer is heard, so it counts."""
        self._playout.clear()

    def position(self) -> int:
        """How many bytes have left the device, by the latency that it reports."""
        return self._playout.position()

    async def watch(self) -> NoReturn:
        """Wait beside a call, and raise `ServiceError` when the device is unplugged or stops."""
        await self._stream.watch()

    async def __aenter__(self) -> Self:
        await self._stream.open()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.clear()
        await self._stream.close()
        if kind is None and self._stream.lost:
            raise self._stream.lost
