"""A cascade's ASR, and the ways in which it gets the caller wrong."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from math import inf

from orchestrator.errors import ServiceError
from orchestrator.runtime.microphone import is_loud
from orchestrator.runtime.ports import Detector, Microphone
from orchestrator.runtime.session import Session
from orchestrator.testing.simulation.kinds import FRAME_MS, frame
from orchestrator.testing.simulation.truth import PROBE_MARK, Prompt, Truth, mark_of
from orchestrator.testing.voice import BYTES_PER_MS
from turn_events.inputs import SpeechEnded, SpeechStarted, TurnEstimate, UserText

Heard = SpeechStarted | SpeechEnded | UserText | TurnEstimate

# The caller must have been told by this many failures in a row.
LONG_OUTAGE = 6
# Longer than the session waits before it restarts an ASR, or asks a stalled one for its final.
PATIENCE_S = 12
# With a local detector: the frames, how far the ASR is behind it, and a silence that it reports.
QUICK_FRAME_MS = 120
BEHIND_S = 0.15
DIP_S = 0.14


def by_level(rate: int) -> Detector:
    """A `Vad` that stands in for the model."""
    return is_loud


class Transcriber:
    """It reports through an `Asr` that is given the microphone, or straight to the session."""

    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        self.stream = Stream(truth) if truth.chance(0.55) else None
        self.detects = not (self.stream and truth.chance(0.3))
        """It has a voice detector."""
        self._times = self.detects or truth.chance(0.5)
        self.has_vad = self.stream is not None and truth.chance(0.5)
        """A local detector is in front of it, which is quicker and reports the dips in speech."""

    async def hear(self, session: Session, utterance: Prompt) -> None:
        """Finals may be split, late, repeated or lost, and a partial may follow its final."""
        truth, stream = self._truth, self.stream
        self._session = session
        can_type = utterance.is_meant and truth.chance(0.15)
        if can_type or (stream and stream.was_down):
            utterance.typed = True
            if utterance.is_meant and not utterance.muted:
                session.user_said(utterance.text)
            return
        if utterance.muted and not self.detects:  # It is given no audio, and has nothing to go on.
            return
        began_ms = stream.heard_ms if stream and self._times else None
        if stream:
            stream.begin_utterance()
        behind_s = min(BEHIND_S, utterance.sound_s / 2) * self.has_vad
        await self._pass(behind_s, loud=True)
        if self.detects:
            self._report(SpeechStarted())
        await self._pass(utterance.sound_s / 2 - behind_s, loud=True)
        head, _, tail = utterance.text.rpartition(" ")
        has_partial = bool(utterance.text) and utterance.meaning != "knock" and truth.chance(0.5)
        split = bool(head) and utterance.is_meant and not has_partial and truth.chance(0.4)
        if (
            stream
            and self.has_vad
            and (split or (head and utterance.is_meant and truth.chance(0.3)))
        ):
            await self._pass(DIP_S)  # The ASR is asked for a final here, which `split` gives.
            stream.forget_asking()
        if has_partial or split:
            self._report(UserText(head if split else utterance.text, split, audio_ms=began_ms))
        await self._pass(utterance.sound_s / 2, loud=True)
        fails = stream and utterance.text and not utterance.muted and truth.chance(0.06)
        if stream and fails and not await stream.fail():
            if stream.was_down:  # Otherwise the session has lost the words, and said nothing.
                utterance.lost = True
                utterance.needs_answer = has_partial and utterance.interrupts and not utterance.read
            await asyncio.sleep(truth.floor_held_s)
            return
        if fails and self.detects:
            self._report(SpeechStarted())
        await self._end(utterance, may_stall=not fails)
        truth.fill_in_echo(utterance)
        if not utterance.text:
            if utterance.meaning == "missed" or (self.detects and truth.chance(0.3)):
                await self._pass(0.3 * truth.random.random())
                self._report(UserText("", audio_ms=began_ms))
            return
        # With no detector, a longer gap between two finals is the end of the turn.
        await self._pass((1.5 if self.detects else 0.5) * truth.random.random() ** 3)
        if has_partial and utterance.meaning == "words" and not fails and truth.chance(0.15):
            await self._pass(0 if self._times else 0.3)  # Only a pause tells it from what follows.
            return
        for _ in range(1 + (utterance.interrupts and not split and truth.chance(0.1))):
            text, ends = tail if split else utterance.text, truth.chance(0.6)
            self._report(UserText(text, end_of_turn=ends, audio_ms=began_ms))
            utterance.finals += 1
        if utterance.interrupts and not split and truth.chance(0.15):
            await self._pass(truth.random.random())
            self._report(UserText(utterance.text, final=False, audio_ms=began_ms))

    async def _end(self, utterance: Prompt, *, may_stall: bool) -> None:
        truth, stream = self._truth, self.stream
        may_stall = may_stall and bool(utterance.text) and not utterance.muted
        if stream and may_stall and self.detects and truth.chance(0.08):
            utterance.stalled = True
            await stream.wait_to_be_asked()
            return
        ended_ms = stream.heard_ms if stream else None
        await self._pass(DIP_S * self.has_vad)
        if self.detects:
            self._report(SpeechEnded(ended_ms))
            if truth.chance(0.3):
                utterance.estimate = round(truth.random.random(), 2)
                self._report(TurnEstimate(utterance.estimate))

    def _report(self, heard: Heard) -> None:
        (self.stream.report if self.stream else self._session.append)(heard)

    async def _pass(self, seconds: float, *, loud: bool = False) -> None:
        """The microphone runs only around speech: all of a call's frames would cost too much."""
        if not self.stream:
            await asyncio.sleep(seconds)
            return
        frame_ms = QUICK_FRAME_MS if self.has_vad and seconds < 1 else FRAME_MS
        for left_ms in range(round(seconds * 100) * 10, 0, -frame_ms):
            await asyncio.sleep(min(left_ms, frame_ms) / 1000)
            self._session.hear(frame(min(left_ms, frame_ms), loud))


class Stream:
    """An `Asr`. It reports what it is told to, with the times of the audio that it has had."""

    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        self._running, self._asked = asyncio.Event(), asyncio.Event()
        self.reset()

    def reset(self) -> None:
        self.was_down = False
        """The caller has been told so, and types from then on."""
        self.heard_ms = 0
        """Of the call's audio, whichever run it went to."""
        self._failures = self._latest_sound_ms = self._replayed_sound_ms = 0
        self._reports: asyncio.Queue[Heard | ServiceError] = asyncio.Queue()

    async def __call__(self, microphone: Microphone) -> AsyncIterator[Heard]:
        given: list[bytes] = []
        microphone.pipe(given.append)
        if given and mark_of(given[0]) == PROBE_MARK:
            yield UserText("Good morning.")
            return
        offset_ms = self.heard_ms - sum(map(len, given)) // BYTES_PER_MS
        self._replayed_sound_ms = sum(map(len, filter(is_loud, given))) // BYTES_PER_MS
        microphone.pipe(self._hear)
        self._running.set()
        while not isinstance(report := await self._reports.get(), ServiceError):
            if isinstance(report, SpeechEnded | UserText) and report.audio_ms is not None:
                report.audio_ms = max(0, report.audio_ms - offset_ms)
            yield report
        now, outage = self._truth.now(), self._truth.asr_failures
        outage.append(now)
        if self._failures == LONG_OUTAGE and not self._has_told(outage[-LONG_OUTAGE]):
            self._truth.owed_notices.append((now, "connection"))
        raise report

    def _has_told(self, since: float) -> bool:
        notices = self._truth.notices
        return any(at >= since and it.failure and not it.turn for at, it in notices)

    def _hear(self, pcm: bytes) -> None:
        self.heard_ms += len(pcm) // BYTES_PER_MS
        self._latest_sound_ms += is_loud(pcm) * len(pcm) // BYTES_PER_MS
        if not pcm:
            self._asked.set()

    def begin_utterance(self) -> None:
        self._latest_sound_ms = 0

    def forget_asking(self) -> None:
        self._asked.clear()

    def report(self, heard: Heard) -> None:
        if isinstance(heard, UserText) and heard.final:
            self._latest_sound_ms = 0
        elif isinstance(heard, SpeechStarted):
            self.forget_asking()
        self._reports.put_nowait(heard)

    async def fail(self) -> bool:
        """Fail once or several times. True if it then has all of the sound that had no final."""
        began = self._truth.now()
        for failures in range(self._truth.random.choice((1, 1, 2, LONG_OUTAGE))):
            self._failures = failures + 1
            self._running.clear()
            self._reports.put_nowait(ServiceError("connection", "the simulated ASR failed"))
            if self._failures < LONG_OUTAGE:
                await asyncio.wait_for(self._running.wait(), PATIENCE_S)
        self.was_down = self._failures == LONG_OUTAGE or self._has_told(began)
        return not self.was_down and self._replayed_sound_ms >= self._latest_sound_ms

    async def wait_to_be_asked(self) -> None:
        """The microphone has stalled, so the ASR cannot hear the speech end."""
        stalled, asked = self._truth.now(), inf
        with suppress(TimeoutError):
            await asyncio.wait_for(self._asked.wait(), PATIENCE_S)
            asked = self._truth.now()
        self._truth.mic_stalls.append((stalled, asked))
