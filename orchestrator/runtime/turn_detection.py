"""Asks the bot's turn detector about each pause, and appends its answer as an input."""

import asyncio
import inspect
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import ClassVar
from weakref import WeakValueDictionary, finalize

import anyio
from msgspec.structs import replace

from orchestrator.core.floor import Floor
from orchestrator.core.machine import MS
from orchestrator.errors import ServiceError
from orchestrator.runtime.loggable import diagnose
from orchestrator.runtime.ports import Pause, TurnDetector
from orchestrator.runtime.tasks import Supervisor
from turn_events.base import Input
from turn_events.inputs import Fault, MicAudio, SpeechEnded, SpeechStarted, TurnEstimate, UserText
from turn_events.threads import DaemonThread

# Shorter pauses are many, and cost nothing. By now a quick ASR has given its final too.
QUIET_MS = 250
ANSWER_S = 1
KEPT_MS = 8000
# A voice detector reports speech a little after it has begun.
BEFORE_SPEECH_MS = 400


class SharedDetector:
    """A bot's one detector. A blocking one has one thread, so it can take no more than a core."""

    _by_id: ClassVar["WeakValueDictionary[int, SharedDetector]"] = WeakValueDictionary()

    @classmethod
    def of(cls, detector: TurnDetector) -> "SharedDetector":
        """Bots that are made for each call share it too."""
        return cls._by_id.get(id(detector)) or cls._by_id.setdefault(id(detector), cls(detector))

    def __init__(self, detector: TurnDetector) -> None:
        self._detector = detector
        self.reads_words = bool(getattr(detector, "reads_words", True))
        self._is_async = any(map(inspect.iscoroutinefunction, (detector, type(detector).__call__)))
        self._thread = DaemonThread("turn detector", ANSWER_S)
        finalize(self, self._thread.shutdown, wait=False)

    async def estimate(self, pause: Pause) -> float:
        """Cancelling this drops a job that has not begun."""
        if not self._thread.is_hung:  # Else jobs would pile up behind it, each with its audio.
            with anyio.move_on_after(ANSWER_S):
                finished = await self._ask(pause)
                if not 0 <= finished <= 1:
                    raise ServiceError(
                        "malformed", f"the turn detector gave {finished}, not 0 to 1"
                    )
                return finished
        raise ServiceError("timeout", f"the turn detector gave no answer in {ANSWER_S} s")

    async def _ask(self, pause: Pause) -> float:
        ask = partial(self._detector, pause)
        if self._is_async:
            answer = ask()
        else:
            loop, context = asyncio.get_running_loop(), copy_context()
            answer = await loop.run_in_executor(self._thread, lambda: context.run(ask))
        return float(await answer if inspect.isawaitable(answer) else answer)


class TurnDetection:
    """One call's side: the user's recent audio, and at most one question that is still wanted."""

    def __init__(
        self,
        detector: SharedDetector,
        floor: Floor,
        supervisor: Supervisor,
        flush_microphone: Callable[[], None],
        words: Callable[[], str],
        append: Callable[[Input], None],
    ) -> None:
        self._detector = detector
        self._floor = floor
        self._supervisor = supervisor
        self._flush_microphone = flush_microphone
        self._words = words
        self._append = append
        self._audio: deque[tuple[MicAudio, bytes]] = deque()
        self._asking: asyncio.Task[None] | None = None
        self._asked: Pause | None = None
        self._final_came = False
        """Since the detector was last asked."""
        self._failing = False

    def follow(self, event: Input, samples: bytes) -> None:
        """Take in each input, after the core has."""
        if type(event) is MicAudio:
            self._audio.append((event, samples))
            while self._audio[0][0].t < event.t - KEPT_MS * MS:
                self._audio.popleft()
        elif type(event) is SpeechStarted and self._asking:
            self._asking.cancel()
            self._asking = self._asked = None
        elif type(event) is SpeechEnded and self._asking is None and self._floor.taken:
            self._asking = self._supervisor.spawn(self._ask(QUIET_MS - event.ago_ms))
        elif type(event) is UserText and event.final and self._detector.reads_words:
            self._final_came = True
            if self._asking and self._asking.done() and self._asked:
                self._asking = self._supervisor.spawn(self._ask_again())

    async def _ask(self, after_ms: int) -> None:
        await anyio.sleep(max(0, after_ms) / 1000)
        if pause := self._pause():
            await self._estimate(pause)
            await self._ask_again()

    async def _ask_again(self) -> None:
        """About the same sound, with words that came late. Until then the last answer stands."""
        while self._final_came and self._asked and self._is_wanted:
            if (words := self._words()) == self._asked.words:
                return
            await self._estimate(replace(self._asked, words=words))

    async def _estimate(self, pause: Pause) -> None:
        self._asked, self._final_came = pause, False
        try:
            finished = await self._detector.estimate(pause)
        except Exception as error:
            if not self._failing:  # One that is down would otherwise fill the log.
                self._append(Fault("turn_detector", diagnose(error, "turn detector")[1]))
            self._failing = True
            return
        self._failing = False
        if self._is_wanted:
            self._append(TurnEstimate(round(finished, 3)))

    @property
    def _is_wanted(self) -> bool:
        """A detector may swallow its cancellation."""
        return self._asking is asyncio.current_task() and self._is_paused

    @property
    def _is_paused(self) -> bool:
        return self._floor.taken and not self._floor.speaking

    def _pause(self) -> Pause | None:
        """None if the turn is already over, or none of its sound came through the microphone."""
        self._flush_microphone()
        floor = self._floor
        if not (self._is_paused and self._audio):
            return None
        began = floor.turn_began_at if floor.open_turn else floor.first_sign_at or floor.started_at
        since, rate = began - BEFORE_SPEECH_MS * MS, self._audio[-1][0].rate
        audio = b"".join(pcm for it, pcm in self._audio if it.t >= since and it.rate == rate)
        return Pause(audio=audio, rate=rate, words=self._words()) if audio else None
