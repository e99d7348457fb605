"""Makes one account of the user's speech from two: the voice detector's and the ASR's.

The detector is quicker, so its start and end stand in for the ASR's. Those pass only for speech
that it missed. It also finds more pauses than the ASR, and the core expects a final after each.

    detector   |--------| |------|  |-|
    ASR             |------------------------| final        this settles all three
"""

import asyncio
from collections.abc import Callable
from math import inf

from orchestrator.runtime.vad.asks import JITTER_S, Ask, Asks
from turn_events.base import Input
from turn_events.inputs import Fault, SpeechEnded, SpeechStarted, UserText

# A final that comes this soon after it was asked for is the answer. A later one is the ASR's own.
ANSWER_S = 0.4
# An ASR that reports speech as it comes, and is still silent this long after a pause, heard none.
SILENT_S = 0.8
# Where another ASR can be asked about that silence, it has this long to find words.
SECOND_OPINION_S = 1.0
# The longest that an ASR takes to report the start of speech that has ended.
LAG_S = 2.0
# An ASR's report is about the sound of this long before it.
REPORTED_S = 1.0
# Speech that an ASR heard this far past the detector's end went on without it.
MISSED_MS = 400


class _Account:
    def __init__(self) -> None:
        self.speaking = False
        self.owed = False
        """Its latest speech has had no final."""
        self.ended_ms = self._earlier_ended_ms = 0

    def note(self, event: SpeechStarted | SpeechEnded) -> None:
        self.speaking = isinstance(event, SpeechStarted)
        if isinstance(event, SpeechStarted):
            self.owed, self._earlier_ended_ms = True, self.ended_ms
        else:
            self.ended_ms = event.audio_ms or 0

    def began_earlier(self, text: UserText) -> bool:
        """Whether a transcript begins before the latest speech."""
        return text.audio_ms is not None and text.audio_ms < self._earlier_ended_ms


class SpeechReports:
    def __init__(self, submit: Callable[[Input], None], echoed: Callable[[float], bool]) -> None:
        """`echoed` says whether the bot's voice came back in the last so many seconds."""
        self._submit, self._echoed = submit, echoed
        self.ask_another: Callable[[], bool] = lambda: False
        """Gives speech that the ASR is silent about to its fallback. False if there is none."""
        self._loop = asyncio.get_running_loop()
        self._vad, self._asr = _Account(), _Account()
        self._stands_in = False
        """The detector has reported the speech that the ASR is on, or that is the bot's echo."""
        self._asr_is_prompt = False
        self._last_final: str | None = None
        self._paused_at = -inf
        self._began_at = 0.0
        self._asks = Asks()
        self._timer: asyncio.TimerHandle | None = None

    def from_vad(self, event: SpeechStarted | SpeechEnded) -> None:
        self.close()
        self._vad.note(event)
        self._stands_in = True
        if isinstance(event, SpeechStarted):
            self._last_final, self._began_at = None, self._loop.time()
        else:
            self._paused_at = self._loop.time()
            slow_s = (self._asks.latency_s or 0) + JITTER_S
            self._timer = self._loop.call_later(max(SILENT_S, slow_s), self._settle)
        self._submit(event)

    def note_asked(self) -> None:
        length_ms, to_ms = round((self._paused_at - self._began_at) * 1000), self._vad.ended_ms
        self._asks.open.append(Ask(self._loop.time(), max(0, to_ms - length_ms), to_ms))

    def on_vad_failed(self, fault: Fault) -> None:
        """An ASR that is in mid-speech will report the end itself."""
        self._submit(fault)
        if self._vad.speaking and not self._asr.speaking:
            self.from_vad(SpeechEnded())
        self._vad, self._stands_in = _Account(), False

    def from_asr(self, event: Input) -> None:
        if isinstance(event, UserText):
            passes = self._on_final(event) if event.final else self._on_partial(event)
        elif isinstance(event, SpeechStarted):
            passes = self._on_started(event)
        elif isinstance(event, SpeechEnded):
            passes = self._on_ended(event)
        else:
            passes = True
            if isinstance(event, Fault):
                self._asr = _Account()
                self.close()  # Its silence no longer means that nothing was said.
        if passes:
            self._submit(event)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _on_started(self, started: SpeechStarted) -> bool:
        self._asr.note(started)
        self._asr_is_prompt = True
        just_paused = self._vad.owed and self._loop.time() < self._paused_at + LAG_S
        self._stands_in = self._vad.speaking or just_paused or self._echoed(REPORTED_S)
        return not self._stands_in

    def _on_ended(self, ended: SpeechEnded) -> bool:
        self._asr.note(ended)
        if not self._stands_in:
            return True
        while len(self._asks.open) > 1 and not self._vad.speaking:
            self._asks.open.popleft()  # It has got past those pauses, and gave no final at them.
        went_on = not self._vad.speaking and self._asr.ended_ms > self._vad.ended_ms + MISSED_MS
        went_on = went_on and not self._echoed(REPORTED_S)
        if went_on:
            for event in (SpeechStarted(), ended):
                self._vad.note(event)
            self._submit(SpeechStarted())
        return went_on

    def _on_partial(self, partial: UserText) -> bool:
        self._asr.owed |= partial.text != self._last_final  # One may trail its own final.
        self._asr_is_prompt = True
        return True

    def _on_final(self, final: UserText) -> bool:
        vad, asr = self._vad, self._asr
        more_to_come = asr.began_earlier(final)
        asr.owed &= more_to_come
        self._last_final = final.text
        if not self._stands_in:
            if not more_to_come and final.audio_ms is not None and final.audio_ms < vad.ended_ms:
                final.audio_ms = None  # Its first word began before the pause, as a soft "s" may.
            return True
        now, is_empty = self._loop.time(), not final.text.strip()
        if answered := self._asks.answered_by(final, now):
            waited_s, later = now - answered[-1].at, self._asks.open
            if waited_s < ANSWER_S or later or vad.speaking:
                final.end_of_turn = False  # So short a pause says nothing about the turn.
            if final.audio_ms is None and (later or vad.speaking):
                final.audio_ms = answered[0].from_ms  # So the core, too, waits for the rest.
            if later and not vad.speaking:
                self.close()
                due = later[-1].at + waited_s + JITTER_S
                self._timer = self._loop.call_at(due, self._settle_rest)
            more_to_come |= bool(later)
        if vad.speaking or more_to_come:
            if is_empty:
                return False  # It would be taken for the final of the later speech.
        elif vad.began_earlier(final):
            final.audio_ms = None  # By its start, it would settle only the first stretch.
        vad.owed &= vad.began_earlier(final)
        return True

    def _settle_rest(self) -> None:
        """An answer for the later speech would have come by now, so the last final was of all."""
        if self._vad.owed and not (self._asr.owed or self._asr.speaking):
            self._vad.owed = False
            self._asks.open.clear()
            self._submit(UserText(""))

    def _settle(self, asked_another: bool = False) -> None:
        """Say for the ASR that there were no words, so that they are not waited for."""
        if self._vad.owed and self._asr_is_prompt and not (self._asr.owed or self._asr.speaking):
            if not asked_another and self.ask_another():
                self._timer = self._loop.call_later(SECOND_OPINION_S, self._settle, True)
                return
            self._vad.owed = False
            self._submit(UserText(""))
