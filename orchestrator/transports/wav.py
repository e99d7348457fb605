"""WAV files as a speaker and as a microphone."""

import wave
from array import array
from collections import deque
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Self

from orchestrator.errors import ConfigError
from orchestrator.runtime.bot import RATES
from orchestrator.runtime.files import naming
from orchestrator.runtime.ports import Samples
from orchestrator.runtime.speakers import ClockSpeaker

MAX_WAV_BYTES = 500_000_000
_SILENCE = bytes(1 << 16)


class WavSpeaker(ClockSpeaker):
    """Writes what a listener heard, silences included, at the pace of real playback.

    Its session opens it when the provider is ready, which is the file's time 0, and closes it.

    Opening and writing raise `OSError`. A cancelled call leaves a valid file of what was heard.
    """

    def __init__(self, path: str | PathLike[str], rate: int = 24_000) -> None:
        super().__init__(rate)
        self._path = Path(path)
        self._files = ExitStack()
        self._wav: wave.Wave_write | None = None
        self._queued: deque[tuple[int, bytes]] = deque()
        self._written = 0

    def play(self, pcm: bytes) -> None:
        super().play(pcm)
        self._queued.append((self._end - len(pcm), pcm))
        self._write_played()

    def position(self) -> int:
        self._write_played()
        return super().position()

    def _write_played(self) -> None:
        now = self._now()
        while self._wav and self._queued and self._queued[0][0] + len(self._queued[0][1]) <= now:
            self._write(*self._queued.popleft())

    def clear(self) -> None:
        super().clear()
        for start, pcm in self._queued:
            if start < self._end:
                self._write(start, pcm[: self._end - start])
        self._queued.clear()

    def _write(self, start: int, pcm: bytes) -> None:
        if self._wav is None:
            return
        for gap in range(start - self._written, 0, -len(_SILENCE)):
            self._wav.writeframesraw(_SILENCE[:gap])
        self._wav.writeframes(pcm)  # This updates the header, so a killed run leaves a valid file.
        self._written = start + len(pcm)

    async def __aenter__(self) -> Self:
        file = self._files.enter_context(self._path.open("wb"))
        self._wav = self._files.enter_context(wave.Wave_write(file))
        self._wav.setparams((1, 2, self.rate, 0, "NONE", ""))
        self._now()
        return self

    async def __aexit__(self, *_: object) -> None:
        with naming(self._path), self._files:
            self.clear()
            self._write(self._end, b"")
        self._wav = None


def read_wav(path: Path) -> Samples:
    """A 16-bit PCM file, mixed down to mono. It raises `ConfigError` for any other file."""
    try:
        if path.stat().st_size > MAX_WAV_BYTES:
            raise ConfigError(f"{path}: a WAV file may have at most {MAX_WAV_BYTES} bytes")
        with path.open("rb") as file, wave.open(file) as wav:
            channels, width, rate = wav.getnchannels(), wav.getsampwidth(), wav.getframerate()
            pcm = wav.readframes(wav.getnframes())
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except (wave.Error, EOFError, RuntimeError) as error:
        cause = str(error) or "it ends early"
        raise ConfigError(f"{path}: not a WAV file of plain 16-bit PCM ({cause})") from None
    if width != 2 or rate not in RATES:
        raise ConfigError(f"{path}: {8 * width}-bit at {rate} Hz; save it as 16-bit, 8 kHz or more")
    samples = array("h", pcm[: len(pcm) - len(pcm) % (2 * channels)])
    if channels > 1:
        tracks = (samples[channel::channels] for channel in range(channels))
        samples = array("h", (sum(frame) // channels for frame in zip(*tracks, strict=True)))
    return Samples(samples.tobytes(), rate)
