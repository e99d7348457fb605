"""Cuts a microphone's audio into utterances by level, for an ASR that takes whole files."""

from collections import deque
from math import hypot, sqrt

from msgspec import Struct

from turn_events.inputs import SpeechStarted

WINDOW_MS = 20
PRE_ROLL_MS = 300
MIN_SPEECH_MS = 80
SILENCE_MS = 500
MAX_SPEECH_MS = 30_000

# Levels are RMS. Speech stands out from the quietest recent window, which is taken for noise.
_NOISE_MEMORY_MS = 2000
_OVER_NOISE = 2.5
_NEVER_SPEECH = 300
_ALWAYS_SPEECH = 1800


class Utterance(Struct, frozen=True):
    """Speech from `start_ms` to `end_ms` of the stream. `pcm` also has the quiet around it."""

    pcm: bytes
    start_ms: int
    end_ms: int


class Segmenter:
    """Its cuts do not depend on how the audio is split into frames."""

    def __init__(self, rate: int, silence_ms: int = SILENCE_MS) -> None:
        self._rate = rate
        self._silence_ms = silence_ms
        self._window_samples = rate * WINDOW_MS // 1000
        self._stride = max(1, rate // 8000)
        self._rest = b""
        self._windows = 0
        self._levels: deque[float] = deque(maxlen=_NOISE_MEMORY_MS // WINDOW_MS)
        self._recent: deque[bytes] = deque(maxlen=(PRE_ROLL_MS + MIN_SPEECH_MS) // WINDOW_MS)
        self._speech: list[bytes] = []
        self._loud_run = 0
        self._start_ms = self._end_ms = 0

    def feed(self, frame: bytes) -> list[SpeechStarted | Utterance]:
        """What this frame of mono PCM16 begins and ends. An empty one ends any speech now."""
        if not frame:
            return [self._cut()] if self._speech else []
        audio = self._rest + frame
        size = 2 * self._window_samples
        whole = len(audio) - len(audio) % size
        self._rest = audio[whole:]
        found = (self._take(audio[at : at + size]) for at in range(0, whole, size))
        return [event for event in found if event is not None]

    def _take(self, window: bytes) -> SpeechStarted | Utterance | None:
        self._windows += 1
        loud = self._is_loud(window)
        if not self._speech:
            return self._await_speech(window, loud)
        self._speech.append(window)
        now = self._ms(self._windows)
        if loud:
            self._end_ms = now
        is_over = now - self._end_ms >= self._silence_ms or now - self._start_ms >= MAX_SPEECH_MS
        return self._cut() if is_over else None

    def _await_speech(self, window: bytes, loud: bool) -> SpeechStarted | None:
        self._recent.append(window)
        self._loud_run = self._loud_run + 1 if loud else 0
        if self._loud_run * WINDOW_MS < MIN_SPEECH_MS:
            return None
        self._start_ms = self._ms(self._windows - self._loud_run)
        self._end_ms = self._ms(self._windows)
        self._speech, self._loud_run = list(self._recent), 0
        self._recent.clear()
        return SpeechStarted()

    def _cut(self) -> Utterance:
        pcm, self._speech = b"".join(self._speech), []
        return Utterance(pcm, self._start_ms, self._end_ms)

    def _is_loud(self, window: bytes) -> bool:
        samples = memoryview(window).cast("h")[:: self._stride].tolist()
        offset = sum(samples) / len(samples)
        level = sqrt(max(0, hypot(*samples) ** 2 / len(samples) - offset**2))
        self._levels.append(level)
        if level < _NEVER_SPEECH:
            return False
        return level >= _ALWAYS_SPEECH or level > _OVER_NOISE * min(self._levels)

    def _ms(self, windows: int) -> int:
        return windows * self._window_samples * 1000 // self._rate
