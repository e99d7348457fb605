"""Finds PortAudio's devices, and keeps a stream on one without blocking the event loop."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, Literal, NoReturn

import anyio
from msgspec import Struct

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.runtime.extras import need_extra
from turn_events.shield import shielded
from turn_events.threads import DaemonThread

# A callback in Python waits for the GIL, so PortAudio's own "low" of under 10 ms would crackle.
BUFFER_S = 0.04
OPEN_S = 10
CLOSE_S = 1
# Some systems tell of an unplugged device only by calling back no more.
STALL_S = 2
WATCH_S = 0.1

Role = Literal["microphone", "speaker"]
Choice = int | str | None
"""A device's index, or its name or a part of that. `None` is the system's default."""

Transfer = Callable[[Any, float], None]
"""Fills or reads one buffer on the audio thread. It is told how soon an output will be heard."""


class AudioDevice(Struct, frozen=True):
    """One that both records and plays is listed once in each role."""

    index: int
    name: str
    role: Role
    rate: int
    is_default: bool

    def __str__(self) -> str:
        return f'the {self.role} "{self.name}"'


def audio_devices() -> list[AudioDevice]:
    """The devices that were there when PortAudio was first used. This blocks.

    Each has an `index`, a `name`, a `role`, a `rate` and `is_default`.
    Raises `ConfigError` if PortAudio or the `console` extra is missing.
    """
    return _thread().submit(_devices).result()


def portaudio_hangs() -> bool:
    """Whether a call into it has not returned, as when the sound server is frozen."""
    return _thread().is_hung


def choose(devices: list[AudioDevice], role: Role, choice: Choice) -> AudioDevice:
    """Raises `ConfigError`, with what there is to choose from, unless exactly one fits."""
    able = [it for it in devices if it.role == role]
    if not able:
        raise ConfigError(f"this computer has no {role} that PortAudio can use")
    wanted = str(choice).strip().casefold()
    if choice is None:
        found = [it for it in able if it.is_default]
    elif wanted.isdecimal():
        found = [it for it in able if str(it.index) == wanted]
    else:
        found = [it for it in able if it.name.casefold() == wanted]
        found = found or [it for it in able if wanted and wanted in it.name.casefold()]
    if len(found) == 1:
        return found[0]
    what = "is the default" if choice is None else f'matches "{choice}"'
    listed = ", ".join(f"{it.index} ({it.name})" for it in found or able)
    raise ConfigError(f"{'more than one' if found else 'no'} {role} {what}; choose from {listed}")


class DeviceStream:
    """A stream of mono PCM16, at `rate` if the device has that, and else at the device's own.

    `prepare` is given the rate that it came to, off the event loop and before any audio.
    """

    def __init__(
        self, role: Role, choice: Choice, rate: int, prepare: Callable[[int], Transfer]
    ) -> None:
        self._role, self._choice, self._rate, self._prepare = role, choice, rate, prepare
        self._name = f"the {role}"
        self._stream: Any = None
        self._called_at = 0.0
        self.lost: ServiceError | None = None

    async def open(self) -> None:
        try:
            with anyio.fail_after(OPEN_S):
                await _on_thread(self._open)
        except BaseException as error:
            await self.close()
            if isinstance(error, TimeoutError):
                raise ConfigError(f"{self._name} did not open in {OPEN_S} s") from None
            raise

    async def close(self) -> None:
        async def wait() -> None:
            await asyncio.wait([closed], timeout=CLOSE_S)

        closed = _on_thread(self._close)
        await shielded(wait())

    async def watch(self) -> NoReturn:
        """Raise `ServiceError` once the device is gone."""
        # Looks are counted, since time also passes while the whole process is suspended.
        missed, seen = 0, self._called_at
        while self.lost is None:
            await anyio.sleep(WATCH_S)
            missed, seen = missed + 1 if seen == self._called_at else 0, self._called_at
            if missed >= STALL_S / WATCH_S:
                self._lose()
        raise self.lost

    def _lose(self) -> None:
        if self._stream is not None and self.lost is None:
            self.lost = ServiceError("connection", f"{self._name} was unplugged or has stopped")

    def _open(self) -> None:
        device = choose(_devices(), self._role, self._choice)
        self._name = str(device)
        portaudio = _portaudio()
        try:
            try:
                self._create(device, self._rate)
            except portaudio.PortAudioError:
                self._create(device, device.rate)
            self._stream.start()
        except portaudio.PortAudioError as error:
            raise ConfigError(f"{device} cannot be opened: {error.args[0]}") from None

    def _create(self, device: AudioDevice, rate: int) -> None:
        def callback(buffer: Any, frames: int, times: Any, status: Any) -> None:
            self._called_at = time.monotonic()
            # Not every host API has a clock.
            timed = times.currentTime and times.outputBufferDacTime
            transfer(buffer, times.outputBufferDacTime - times.currentTime if timed else latency)

        transfer, portaudio = self._prepare(rate), _portaudio()
        kind = portaudio.RawOutputStream if device.role == "speaker" else portaudio.RawInputStream
        self._stream = kind(
            samplerate=rate,
            device=device.index,
            channels=1,
            dtype="int16",
            latency=BUFFER_S,
            callback=callback,
            finished_callback=self._lose,
        )
        latency = self._stream.latency

    def _close(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            with suppress(_portaudio().PortAudioError):
                stream.close()


@cache
def _thread() -> DaemonThread:
    """PortAudio is not thread-safe, and any of its calls may block."""
    return DaemonThread("portaudio", CLOSE_S / 2)


def _on_thread(work: Callable[[], None]) -> asyncio.Future[None]:
    job = asyncio.wrap_future(_thread().submit(work))
    _thread().announce(job)
    return job


def _portaudio() -> Any:
    need_extra("console", "a microphone or speaker", "sounddevice", "numpy")
    try:
        return import_module("sounddevice")
    except OSError as error:
        raise ConfigError(f"{error}: on Debian or Ubuntu, apt install libportaudio2") from None
    except Exception as error:  # Its own class of error cannot be named until it is imported.
        raise ConfigError(f"PortAudio cannot start: {error}") from None


def _devices() -> list[AudioDevice]:
    portaudio = _portaudio()
    sides: dict[Role, str] = {"microphone": "input", "speaker": "output"}
    return [
        AudioDevice(
            it["index"],
            it["name"],
            role,
            round(it["default_samplerate"]),
            is_default=it["index"] == portaudio.default.device[side],
        )
        for role, side in sides.items()
        for it in portaudio.query_devices()
        if it[f"max_{side}_channels"]
    ]
