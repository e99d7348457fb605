"""Cuts a microphone's audio into utterances, for an ASR that takes whole ones."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from math import ceil, hypot, sqrt
from typing import Protocol

import anyio
from msgspec import Struct

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.providers.lifetimes import Report, relayed
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.ports import Microphone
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


class Utterance(Struct, frozen=True):
    """Speech from `start_ms` to `end_ms` of the stream. `pcm` also has the quiet around it."""

    pcm: bytes
    start_ms: int
    end_ms: int


Found = SpeechStarted | Utterance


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

    def feed(self, frame: bytes) -> list[Found]:
        """What this frame of mono PCM16 begins and ends. An empty one ends any speech now."""
        if not frame:
            return [self._cut()] if self._speech else []
        audio = self._rest + frame
        size = 2 * self._window_samples
        whole = len(audio) - len(audio) % size
        self._rest = audio[whole:]
        found = (self._take(audio[at : at + size]) for at in range(0, whole, size))
        return [event for event in found if event is not None]

    def _take(self, window: bytes) -> Found | None:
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


def transcribed(
    microphone: Microphone,
    segment: Callable[[bytes], Awaitable[list[Found]]],
    transcribe: Callable[[bytes], Awaitable[str]],
    timeout_s: int,
) -> AsyncGenerator[Heard]:
    """Each utterance gets one final, in spoken order. Speech is detected during a transcription."""

    async def write_down(waiting: AsyncIterable[Utterance], report: Report[Heard]) -> None:
        async for utterance in waiting:
            with anyio.move_on_after(timeout_s) as deadline:
                text = await transcribe(utterance.pcm)
            if deadline.cancelled_caught:
                detail = f"no transcript within {timeout_s} s: try a faster model"
                raise ServiceError("timeout", detail)
            await report(UserText(text.strip(), audio_ms=utterance.start_ms))

    async def listen(report: Report[Heard]) -> None:
        queue, waiting = anyio.create_memory_object_stream[Utterance](MAX_WAITING)
        async with queue, waiting, task_group() as group:
            group.start_soon(write_down, waiting, report)
            async for frame in microphone:
                for found in await segment(frame):
                    if queue.statistics().current_buffer_used == MAX_WAITING:
                        raise ServiceError("timeout", f"over {MAX_WAITING} utterances are waiting")
                    if isinstance(found, Utterance):
                        await report(SpeechEnded(found.end_ms))
                        queue.send_nowait(found)
                    else:
                        await report(found)

    return relayed(listen)
