"""Puts a call's voice detector in front of its ASR."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from inspect import isawaitable

import anyio

from orchestrator.runtime.loggable import diagnose
from orchestrator.runtime.ports import Detector, ServiceError, Vad
from orchestrator.runtime.vad.echo import EchoDetector
from orchestrator.runtime.vad.reports import SpeechReports
from orchestrator.runtime.vad.stretches import Stretches
from turn_events.inputs import Fault, SpeechEnded, SpeechStarted

# Longer than the silence inside a word.
PAUSE_MS = 80
# The ASR waits for the detector, so one that falls this far behind the audio is given up.
TIMEOUT_S = 2


class VadFront:
    """The ASR gets each frame once it is judged, so that it is asked for a final at the pause.

    Plain silence needs no waiting, and passes with no task being woken.
    """

    def __init__(
        self,
        vad: Vad,
        rate: int,
        asr: Callable[[], object],
        reports: SpeechReports,
        echo: EchoDetector,
        to_asr: Callable[[bytes], None],
    ) -> None:
        self._vad, self._rate = vad, rate
        self._reports, self._echo, self._to_asr = reports, echo, to_asr
        self._detector: Detector | None = None
        self._stretches = Stretches(rate, vad, PAUSE_MS)
        self._asr = asr
        """The one that is listening now."""
        self._frames: deque[bytes] = deque()
        self._windows: deque[bytes] | None = None
        """Those of the first frame that are still to be judged."""
        self._verdict: Awaitable[bool] | None = None
        self._awaited = asyncio.Event()
        self._behind_s = 0.0
        self._paused = self._failed = False

    def feed(self, pcm: bytes) -> None:
        """An empty frame ends any speech now."""
        self._echo.hear(pcm)
        if self._failed:
            self._to_asr(pcm)
            return
        self._frames.append(pcm)
        if len(self._frames) == 1:
            self._advance()

    async def run(self) -> None:
        try:
            while not self._failed:
                await self._awaited.wait()
                self._awaited.clear()
                if self._verdict is not None:
                    await self._settle(self._verdict)
        finally:
            self._failed = True
            self._reports.close()
            if asyncio.iscoroutine(self._verdict):
                self._verdict.close()

    async def _settle(self, verdict: Awaitable[bool]) -> None:
        self._verdict, began = None, anyio.current_time()
        try:
            with anyio.move_on_after(TIMEOUT_S - self._behind_s) as deadline:
                is_speech = await verdict
            if deadline.cancelled_caught:
                raise ServiceError("timeout", f"the voice detector fell {TIMEOUT_S} s behind")
        except Exception as error:
            self._fail(error)
        else:
            self._behind_s += anyio.current_time() - began
            self._take(is_speech)
            self._advance()

    def _advance(self) -> None:
        """Go on until a verdict has to be waited for. What is reported may feed more frames."""
        while self._frames:
            frame = self._frames[0]
            if self._windows is None:
                self._windows = deque(self._stretches.windows(frame))
            while self._windows:
                try:
                    self._detector = self._detector or self._vad(self._rate)
                    verdict = self._detector(self._windows[0])
                except Exception as error:
                    return self._fail(error)
                if type(verdict) is not bool and isawaitable(verdict):
                    self._verdict = verdict
                    return self._awaited.set()
                self._take(bool(verdict))
            self._pass(frame)
            self._frames.popleft()
        return None

    def _take(self, is_speech: bool) -> None:
        assert self._windows
        stretches = self._stretches
        self._behind_s = max(0, self._behind_s - stretches.window_ms / 1000)
        if is_speech and not stretches.speaking:
            is_speech = not self._echo.explains(stretches.now_ms + stretches.window_ms)
        self._report(stretches.take(self._windows.popleft(), is_speech))

    def _report(self, found: SpeechStarted | SpeechEnded | None) -> None:
        if found is not None:
            self._stretches.pause_ms = getattr(self._asr(), "pause_ms", PAUSE_MS)
            self._paused = isinstance(found, SpeechEnded)
            self._reports.from_vad(found)
            if self._paused:
                self._echo.review(self._stretches.now_ms)

    def _pass(self, frame: bytes) -> None:
        if not frame:
            self._report(self._stretches.end())
        self._to_asr(frame)
        if frame and self._paused:
            self._reports.note_asked()
            self._to_asr(b"")
        self._windows, self._paused = None, False

    def _fail(self, error: Exception) -> None:
        self._reports.on_vad_failed(Fault("vad", diagnose(error, "voice detector")[1]))
        self._failed = True
        while self._frames:
            self._to_asr(self._frames.popleft())
