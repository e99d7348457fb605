"""A call with no event loop: its inputs bring their own times, and its speaker is ideal."""

from collections.abc import Callable, Iterable

from orchestrator.core.machine import NEVER
from orchestrator.runtime.dispatcher import Dispatcher, Observer
from orchestrator.runtime.player import Player
from orchestrator.runtime.speakers import ClockSpeaker
from turn_events.base import Input
from turn_events.decisions import Decision
from turn_events.inputs import AudioChunk, Played, SessionEnded, SessionStarted


class OfflineCall:
    """While `speaker_reports` is off, the caller appends the speaker's positions itself.

    `amend` is given the time and each of the speaker's reports, and says what to append instead.
    """

    def __init__(
        self,
        start: SessionStarted,
        observe: Observer,
        amend: Callable[[int, Played], Iterable[Input]] = lambda _, report: (report,),
    ) -> None:
        self._amend = amend
        self.now = 0
        self.speaker_reports = True
        self._observe = observe
        self._dispatcher = Dispatcher(start, self._seconds, self._carry_out)
        self.state = self._dispatcher.state
        speaker = ClockSpeaker(start.sample_rate, self._seconds)
        self._player = Player(speaker, self._report)

    def run_until(self, t: int) -> None:
        while self.state.wake < t:
            self._meet_deadline()
        self.now = max(self.now, t)

    def run_out(self) -> None:
        """Let time pass until every turn is over."""
        dispatcher = self._dispatcher
        while not dispatcher.is_idle() and self.state.wake < NEVER and not dispatcher.ended:
            self._meet_deadline()

    def append(self, event: Input, samples: bytes = b"") -> None:
        if isinstance(event, SessionEnded):
            self._player.report()
        self._dispatcher.append(event, samples)

    def _seconds(self) -> float:
        return self.now / 1_000_000

    def _meet_deadline(self) -> None:
        self.now = max(self.now, self.state.wake + 1)
        self._dispatcher.append()

    def _report(self, report: Input) -> None:
        if self.speaker_reports:
            for event in self._amend(self.now, report) if type(report) is Played else (report,):
                self._dispatcher.append(event)

    def _carry_out(self, event: Input, decisions: list[Decision], samples: bytes) -> None:
        self._observe(event, decisions, samples)
        if isinstance(event, AudioChunk) and not samples:
            samples = bytes(event.bytes)
        self._player.carry_out(decisions, samples)
