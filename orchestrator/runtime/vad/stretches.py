"""From a detector's verdict on each window of audio to stretches of speech."""

from collections import deque
from math import hypot, sqrt

from turn_events.inputs import SpeechEnded, SpeechStarted

WINDOW_MS = 32
MIN_SPEECH_MS = 64

# A model goes on saying "speech" for a while after the sound, so the end is found by the level.
_TAIL_MS = 256
_HANGOVER_MS = 128
_SLICE_MS = 8
_OVER_BACKGROUND = 2
_UNDER_SPEECH = 6


def level(pcm: bytes, stride: int = 1) -> float:
    """The RMS of mono PCM16, without its offset."""
    samples = memoryview(pcm).cast("h")[::stride].tolist()
    offset = sum(samples) / len(samples)
    return sqrt(max(0, hypot(*samples) ** 2 / len(samples) - offset**2))


class Stretches:
    """One stream's. They do not depend on how its audio is split into frames."""

    def __init__(self, rate: int, detector: object, pause_ms: int) -> None:
        self.window_ms: int = getattr(detector, "window_ms", WINDOW_MS)
        self.speaking = False
        self.start_ms = self.end_ms = 0
        """Where the latest stretch began, and where its last sound so far ended."""
        self._rate = rate
        self.pause_ms = pause_ms
        self._window_bytes = 2 * (rate * self.window_ms // 1000)
        self._rest = b""
        self._windows = self._run = 0
        self._tail: deque[bytes] = deque(maxlen=max(1, _TAIL_MS // self.window_ms))

    @property
    def now_ms(self) -> int:
        return self._ms(self._windows)

    def windows(self, frame: bytes) -> list[bytes]:
        """Those that this frame fills."""
        audio, size = self._rest + frame, self._window_bytes
        whole = len(audio) - len(audio) % size
        self._rest = audio[whole:]
        return [audio[at : at + size] for at in range(0, whole, size)]

    def take(self, window: bytes, is_speech: bool) -> SpeechStarted | SpeechEnded | None:
        """What the next window begins or ends."""
        self._windows += 1
        if not is_speech:
            if self._run and self.speaking:
                self.end_ms = max(self.start_ms, self.end_ms - self._hangover_ms(window))
            self._run = 0
            paused = self.speaking and self.now_ms - self.end_ms >= self.pause_ms
            return self.end() if paused else None
        self._run += 1
        self._tail.append(window)
        self.end_ms = self.now_ms
        if self.speaking or self._run * self.window_ms < MIN_SPEECH_MS:
            return None
        self.speaking, self.start_ms = True, self._ms(self._windows - self._run)
        return SpeechStarted()

    def end(self) -> SpeechEnded | None:
        """End any speech now."""
        was_speaking, self.speaking, self._run = self.speaking, False, 0
        self._tail.clear()
        return SpeechEnded(self.end_ms) if was_speaking else None

    def _hangover_ms(self, background: bytes) -> int:
        """How much of what was last taken for speech was no louder than the quiet after it."""
        tail, size = b"".join(self._tail), 2 * (self._rate * _SLICE_MS // 1000)
        levels = [level(tail[end - size : end]) for end in range(len(tail), size - 1, -size)]
        quiet = min(_OVER_BACKGROUND * level(background), max(levels, default=0) / _UNDER_SPEECH)
        slices = next((count for count, it in enumerate(levels) if it > quiet), 0)
        return min(slices * _SLICE_MS, _HANGOVER_MS, self._run * self.window_ms)

    def _ms(self, windows: int) -> int:
        return windows * self._window_bytes * 500 // self._rate
