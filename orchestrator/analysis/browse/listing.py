"""A call laid out for browsing: its folded events, each with its causes and the state after it."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from orchestrator.analysis.browse.selection import Folder, Run, Selection, Step, Steps, span
from orchestrator.analysis.browse.snapshot import Snapshot, snapshot
from orchestrator.analysis.browse.why import Causes, Node
from orchestrator.analysis.check import Checker, Finding
from orchestrator.analysis.replay import refuse_hosted
from orchestrator.core.state import initial_state
from orchestrator.core.step import step as decide
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event, Input, Unknown
from turn_events.log.store import LogError, StoredSession

SPEECH_GAP = 300_000
"""Loud microphone frames that are closer than this are one stretch of sound."""


class Entry(Struct, gc=False):
    """An event, or the `run` that it begins and that may still grow. `state` follows its input."""

    event: Event
    turn: int
    run: Run | None
    causes: tuple[tuple[str, Event], ...]
    state: Snapshot | None

    @property
    def is_decision(self) -> bool:
        return isinstance(self.event, d.Decision)

    @property
    def opens_turn(self) -> bool:
        return type(self.event) is d.TurnOpened

    def holds(self, event: Event) -> bool:
        if self.run is None:
            return event.seq == self.event.seq
        ends = self.run.first.events + self.run.last.events
        alike = type(event) in map(type, ends) or (
            isinstance(self.event, i.Timer | i.Played)
            and isinstance(event, i.Timer | i.Played | d.CheckPlayback)
        )
        return alike and self.event.seq <= event.seq <= ends[-1].seq


class Speech(Struct, gc=False):
    """A stretch of the user's speech, and the words that followed it."""

    start: int
    end: int
    text: str = ""


class Listing:
    """It is read a part at a time, and can go on as a live call grows. `whole` folds nothing."""

    def __init__(
        self, session: StoredSession, selection: Selection | None = None, whole: bool = False
    ) -> None:
        self.session = session
        self.selection = selection or Selection()
        self.whole = whole
        self.ledger = Ledger(session.start)
        self.entries: list[Entry] = []
        self.speech: list[Speech] = []
        self._core = _Core(session.start)
        self._checker = Checker(session.start)
        self._steps, self._causes, self._folder = Steps(), Causes(), Folder()
        self._unread: Iterator[Step] | None = None
        self._error: LogError | None = None
        self._last_seq = self._last_selected = -1
        self._detected = self._speaking = False

    @property
    def no_state(self) -> str:
        """Why entries have no state from some point on."""
        return self._core.problem

    def turns(self) -> list[TurnRecord]:
        return self.selection.turns_of(self.ledger)

    def extent(self) -> tuple[int, int]:
        """The time that the selection covers."""
        selection, now = self.selection, self.ledger.duration
        spans = [span(turn, now) for turn in self.turns()] if selection.turns else []
        start = max(selection.since, min((first for first, _ in spans), default=0))
        end = max((last for _, last in spans), default=now)
        return min(start, end), end if selection.until is None else min(end, selection.until)

    def findings(self) -> list[tuple[int, Finding]]:
        """Each finding, with the entry at which it begins. Only those in the selection."""
        if not self.entries:
            return []
        first, turns = self.entries[0].event.seq, self.selection.turns
        last = self._last_selected
        return [
            (self.at_seq(seq), finding)
            for finding in self._checker.findings()
            if not turns or finding.turn in turns
            for seq in [seq for seq in finding.seqs if first <= seq <= last][:1]
        ]

    def read(self, limit: int | None = None) -> bool:
        """Take in up to `limit` more inputs. False once all that is stored so far is in."""
        if self._unread is None:
            self._unread = self._steps.of(self._news())
        taken = 0
        for step in islice(self._unread, limit):
            taken += 1
            self._add(step)
        if taken == limit:
            return True
        error, self._error, self._unread = self._error, None, None
        if error:
            raise error
        return False

    def at_seq(self, seq: int) -> int:
        """The last entry that begins no later than an event."""
        return max(0, bisect_right(self.entries, seq, key=lambda entry: entry.event.seq) - 1)

    def causes_of(self, entry: Entry) -> list[int | None]:
        """The entry that each of its causes is in, unless the selection leaves it out."""
        return [self._holding(cause) for _, cause in entry.causes]

    def _holding(self, event: Event) -> int | None:
        """Only runs that were open together can overlap."""
        for index in range(self.at_seq(event.seq), -1, -1):
            if self.entries[index].holds(event):
                return index
            if self.entries[index].run is None:
                break
        return None

    def _news(self) -> Iterator[Event]:
        try:
            for block in self.session.blocks(self._last_seq):
                self.ledger.feed(block)
                self._checker.feed(block)
                self._last_seq = block[-1].seq if block else self._last_seq
                yield from block
        except LogError as error:
            self._error = error  # Raised once the last step before it is in.

    def _add(self, step: Step) -> None:
        nodes = self._causes.add(step)
        self._core.follow(step)
        self._listen(step.input)
        if (chosen := self.selection.part_of(step)) is None:
            return
        self._last_selected = step.input.seq + len(step.decisions)
        run = None if self.whole else self._folder.add(chosen)[1]
        if run is not None and run.steps > 1:
            return
        state = self._core.snapshot()
        if run is not None:
            self.entries.append(Entry(step.input, step.turn, run, _run_causes(nodes), state))
            return
        shown = {event.seq for event in chosen.events}
        for node in nodes:
            if node.event.seq in shown:
                self.entries.append(Entry(node.event, node.turn, None, _causes(node), state))

    def _listen(self, event: Event) -> None:
        """Speech is what a detector reports or, in a call without one, what is loud."""
        last = self.speech[-1] if self.speech else None
        if last and self._speaking:
            last.end = event.t
        if type(event) is i.SpeechStarted:
            if self._detected or not last or event.t - last.end > SPEECH_GAP:
                self.speech.append(Speech(event.t, event.t))
            self._detected = self._speaking = True
        elif type(event) is i.SpeechEnded:
            self._speaking = False
        elif type(event) is i.MicAudio and event.loud and not self._detected:
            if last and event.t - last.end <= SPEECH_GAP:
                last.end = event.t
            else:
                self.speech.append(Speech(event.t, event.t))
        elif type(event) is i.UserText and event.final:
            self._speaking = self._speaking and not event.end_of_turn
            if last and not event.typed and (not last.text or event.t - last.end <= SPEECH_GAP):
                last.text = f"{last.text} {event.text.strip()}".lstrip()
            else:
                self.speech.append(Speech(event.t, event.t, event.text))


def _causes(node: Node) -> tuple[tuple[str, Event], ...]:
    return tuple((role, cause.event) for role, cause in node.causes)


def _run_causes(nodes: list[Node]) -> tuple[tuple[str, Event], ...]:
    """What decided its fate, then what asked for it."""
    causes = (cause for node in reversed(nodes) for cause in _causes(node))
    return tuple(cause for cause in causes if cause[1] is not nodes[0].event)


class _Core:
    """Today's core, for as long as it decides as the log says."""

    def __init__(self, start: i.SessionStarted) -> None:
        self.problem = ""
        self._last: Snapshot | None = None
        try:
            refuse_hosted(start)
            self._state = initial_state(start)
        except (LogError, ValueError) as error:
            self.problem = f"today's core cannot replay this call ({error})"

    def follow(self, step: Step) -> None:
        if self.problem:
            return
        event = step.input
        try:
            if isinstance(event, Input) and decide(self._state, event) == step.decisions:
                return
            why = "does not know" if type(event) is Unknown else "diverges from the log at"
        except Exception as error:
            why = f"raises {error!r} at"
        self.problem = f"today's core {why} event {event.seq}"

    def snapshot(self) -> Snapshot | None:
        if self.problem:
            return None
        if (now := snapshot(self._state)) != self._last:
            self._last = now
        return self._last
