"""Cuts a microphone's audio into utterances, for an ASR that takes whole ones."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from inspect import isawaitable
from math import ceil

import anyio
from msgspec import Struct

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.providers.lifetimes import Report, relayed
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.ports import Heard, Microphone, Vad
from orchestrator.runtime.vad.stretches import MIN_SPEECH_MS, Stretches, level
from turn_events.inputs import SpeechEnded, SpeechStarted, UserText

WINDOW_MS = 20
PRE_ROLL_MS = 300
SILENCE_MS = 500
MAX_SPEECH_MS = 30_000
"""An ASR that does not stream gets longer speech in parts of this length, with nothing lost."""
MAX_WAITING = 32
"""The utterances of one call that may wait for an ASR that does not stream. More fail it."""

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


Found = SpeechStarted | Utterance


class LevelDetector:
    """A `Vad` that needs no numpy, and takes any loud sound for speech: the test voice too."""

    window_ms = WINDOW_MS

    def __init__(self, rate: int) -> None:
        self._stride = max(1, rate // 8000)
        self._levels: deque[float] = deque(maxlen=_NOISE_MEMORY_MS // WINDOW_MS)

    def __call__(self, window: bytes) -> bool:
        self._levels.append(loudness := level(window, self._stride))
        if loudness < _NEVER_SPEECH:
            return False
        return loudness >= _ALWAYS_SPEECH or loudness > _OVER_NOISE * min(self._levels)


def checked_silence(silence_ms: int) -> int:
    if not 100 <= silence_ms <= 5000:
        raise ConfigError(f"silence_ms must be from 100 to 5000, not {silence_ms}")
    return silence_ms


class Segmenter:
    """Its cuts do not depend on how the audio is split into frames."""

    def __init__(self, rate: int, silence_ms: int = SILENCE_MS, vad: Vad | None = None) -> None:
        vad = vad or LevelDetector
        self._detector = vad(rate)
        self._stretches = Stretches(rate, vad, silence_ms)
        windows = ceil((PRE_ROLL_MS + MIN_SPEECH_MS) / self._stretches.window_ms)
        self._recent: deque[bytes] = deque(maxlen=windows)
        self._speech: list[bytes] = []

    async def feed(self, frame: bytes) -> list[Found]:
        """What this frame of mono PCM16 begins and ends. An empty one ends any speech now."""
        if not frame:
            return [self._cut()] if self._speech else []
        found = [await self._take(window) for window in self._stretches.windows(frame)]
        return [event for event in found if event is not None]

    async def _take(self, window: bytes) -> Found | None:
        stretches, verdict = self._stretches, self._detector(window)
        found = stretches.take(window, await verdict if isawaitable(verdict) else verdict)
        if self._speech:
            self._speech.append(window)
            is_over = found or stretches.now_ms - stretches.start_ms >= MAX_SPEECH_MS
            return self._cut() if is_over else None
        self._recent.append(window)
        if not found:
            return None
        self._speech = list(self._recent)
        self._recent.clear()
        return SpeechStarted()

    def _cut(self) -> Utterance:
        self._stretches.end()
        pcm, self._speech = b"".join(self._speech), []
        return Utterance(pcm, self._stretches.start_ms, self._stretches.end_ms)


def transcribed(
    microphone: Microphone,
    segmenter: Segmenter,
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
                for found in await segmenter.feed(frame):
                    if queue.statistics().current_buffer_used == MAX_WAITING:
                        raise ServiceError("timeout", f"over {MAX_WAITING} utterances are waiting")
                    if isinstance(found, Utterance):
                        await report(SpeechEnded(found.end_ms))
                        queue.send_nowait(found)
                    else:
                        await report(found)

    return relayed(listen)
