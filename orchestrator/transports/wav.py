"""WAV files as a speaker and as a microphone."""

import wave
from collections import deque
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Self

from orchestrator.errors import ConfigError
from orchestrator.runtime.bot import RATES
from orchestrator.runtime.extras import need_extra
from orchestrator.runtime.files import naming
from orchestrator.runtime.ports import Samples
from orchestrator.runtime.speakers import ClockSpeaker

MAX_SAMPLES = 250_000_000
"""The samples of a sound file that is read, in all its channels. A longer file is refused."""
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
    """A sound file of any encoding, as mono PCM16. It raises `ConfigError` for any other file."""
    need_extra("audio", f"reading {path}", "soundfile")
    import numpy as np
    import soundfile

    try:
        with path.open("rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            if (rate := sound.samplerate) not in RATES:
                raise ConfigError(f"{path}: its rate is {rate} Hz, not {RATES[0]} to {RATES[-1]}")
            if sound.frames * sound.channels > MAX_SAMPLES:
                raise ConfigError(f"{path}: a recording may have at most {MAX_SAMPLES} samples")
            # Asked for integers, the library would not scale a file of floats.
            frames = sound.read(sound.frames, "float32", always_2d=True)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except soundfile.LibsndfileError as error:
        raise ConfigError(
            f"{path}: not a WAV file that can be read: {error.error_string}"
        ) from None
    if not len(frames):
        raise ConfigError(f"{path}: it holds no sound")
    mono = np.nan_to_num(frames, copy=False).clip(-1, 32767 / 32768, out=frames).mean(axis=1)
    return Samples((mono * 32768).round().astype("<i2").tobytes(), rate)
