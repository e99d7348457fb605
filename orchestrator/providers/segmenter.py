"""Cuts a microphone's audio into utterances, for an ASR that takes whole ones."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from math import ceil, hypot, sqrt
from typing import Protocol

from msgspec import Struct

from orchestrator.errors import ConfigError, ServiceError
from turn_events.inputs import SpeechEnded, SpeechStarted, UserText

WINDOW_MS = 20
PRE_ROLL_MS = 300
MIN_SPEECH_MS = 80
SILENCE_MS = 500
MAX_SPEECH_MS = 30_000
MAX_WAITING = 32

# Levels are RMS. Speech stands out from the quietest recent window, which is taken for noise.
_NOISE_MEMORY_MS = 2000
_OVER_NOISE = 2.5
_NEVER_SPEECH = 300
_ALWAYS_SPEECH = 1800

Heard = SpeechStarted | SpeechEnded | UserText
Transcribe = Callable[[bytes], Awaitable[str]]


class Utterance(Struct, frozen=True):
    """Speech from `start_ms` to `end_ms` of the stream. `pcm` also has the quiet around it."""

    pcm: bytes
    start_ms: int
    end_ms: int


class Detector(Protocol):
    """Says of each window of one stream, in order, whether it holds speech."""

    window_ms: int

    def __call__(self, window: bytes, /) -> bool: ...


class LevelDetector:
    window_ms = WINDOW_MS

    def __init__(self, rate: int) -> None:
        self._stride = max(1, rate // 8000)
        self._levels: deque[float] = deque(maxlen=_NOISE_MEMORY_MS // WINDOW_MS)

    def __call__(self, window: bytes) -> bool:
        samples = memoryview(window).cast("h")[:: self._stride].tolist()
        offset = sum(samples) / len(samples)
        level = sqrt(max(0, hypot(*samples) ** 2 / len(samples) - offset**2))
        self._levels.append(level)
        if level < _NEVER_SPEECH:
            return False
        return level >= _ALWAYS_SPEECH or level > _OVER_NOISE * min(self._levels)


def checked_silence(silence_ms: int) -> int:
    if not 100 <= silence_ms <= 5000:
        raise ConfigError(f"silence_ms must be from 100 to 5000, not {silence_ms}")
    return silence_ms


class Segmenter:
    """Its cuts do not depend on how the audio is split into frames."""

    def __init__(
        self, rate: int, silence_ms: int = SILENCE_MS, detector: Detector | None = None
    ) -> None:
        self._rate = rate
        self._silence_ms = silence_ms
        self._is_speech = detector or LevelDetector(rate)
        window_ms = self._is_speech.window_ms
        self._window_samples = rate * window_ms // 1000
        self._rest = b""
        self._windows = 0
        self._recent: deque[bytes] = deque(maxlen=ceil((PRE_ROLL_MS + MIN_SPEECH_MS) / window_ms))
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
        loud = self._is_speech(window)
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
        if self._loud_run * self._is_speech.window_ms < MIN_SPEECH_MS:
            return None
        self._start_ms = self._ms(self._windows - self._loud_run)
        self._end_ms = self._ms(self._windows)
        self._speech, self._loud_run = list(self._recent), 0
        self._recent.clear()
        return SpeechStarted()

    def _cut(self) -> Utterance:
        pcm, self._speech = b"".join(self._speech), []
        return Utterance(pcm, self._start_ms, self._end_ms)

    def _ms(self, windows: int) -> int:
        return windows * self._window_samples * 1000 // self._rate


class Utterances:
    """Takes a segmenter's finds as they come, so that speech is detected during a transcription."""

    def __init__(self) -> None:
        self._events: deque[Heard] = deque()
        self._waiting: deque[Utterance] = deque()
        self._changed = asyncio.Event()
        self._error: Exception | None = None

    def add(self, finds: Iterable[SpeechStarted | Utterance]) -> None:
        for found in finds:
            self._changed.set()
            if len(self._waiting) >= MAX_WAITING:
                self.fail(ServiceError("timeout", f"over {MAX_WAITING} utterances are waiting"))
            elif isinstance(found, Utterance):
                self._events.append(SpeechEnded(found.end_ms))
                self._waiting.append(found)
            else:
                self._events.append(found)

    def fail(self, error: Exception) -> None:
        self._error = error
        self._changed.set()

    async def transcribed(self, transcribe: Transcribe, timeout_s: int) -> AsyncGenerator[Heard]:
        """Run until closed or cancelled. Each utterance gets one final, in spoken order."""
        work: asyncio.Task[str] | None = None
        start_ms = 0
        try:
            while True:
                if self._events:
                    yield self._events.popleft()
                elif self._error:
                    raise self._error
                elif work and work.done():
                    yield UserText(work.result().strip(), audio_ms=start_ms)
                    work = None
                elif self._waiting and not work:
                    utterance = self._waiting.popleft()
                    start_ms = utterance.start_ms
                    work = asyncio.create_task(_in_time(transcribe, utterance.pcm, timeout_s))
                    work.add_done_callback(lambda _: self._changed.set())
                else:
                    self._changed.clear()
                    await self._changed.wait()
        finally:
            if work:
                work.cancel()
                await asyncio.gather(work, return_exceptions=True)


async def _in_time(transcribe: Transcribe, pcm: bytes, timeout_s: int) -> str:
    try:
        async with asyncio.timeout(timeout_s):
            return await transcribe(pcm)
    except TimeoutError:
        detail = f"no transcript within {timeout_s} s: try a faster model"
        raise ServiceError("timeout", detail) from None
