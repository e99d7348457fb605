"""A call laid out for browsing: its folded events, each with its causes and the state after it."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from orchestrator.analysis.browse.selection import Folder, Run, Selection, Step, read_steps
from orchestrator.analysis.browse.snapshot import Snapshot
from orchestrator.analysis.browse.why import Causes, Node, TodaysCore
from orchestrator.analysis.check import Checker, Finding
from orchestrator.ledger.ledger import Ledger
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event
from turn_events.log.store import StoredSession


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


class Listing:
    """It is read a part at a time, and can go on as a live call grows.

    `whole` folds nothing, and `measure` is as for a `Ledger`.
    """

    def __init__(
        self,
        session: StoredSession,
        selection: Selection | None = None,
        whole: bool = False,
        measure: bool = False,
    ) -> None:
        self.session = session
        self.selection = selection or Selection()
        self.whole = whole
        self.ledger = Ledger(session.start, measure=measure)
        self.entries: list[Entry] = []
        self.core = TodaysCore(session.start)
        self._checker = Checker(session.start)
        self._causes, self._folder = Causes(), Folder()
        self._unread: Iterator[Step] | None = None
        self._last_selected = -1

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
        unread, self._unread = self._unread or read_steps(self.session, self.ledger), None
        taken = 0
        for step in islice(unread, limit):
            taken += 1
            self._add(step)
        if taken == limit:
            self._unread = unread
        return taken == limit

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

    def _add(self, step: Step) -> None:
        nodes = self._causes.add(step)
        self.core.follow(step)
        self._checker.feed(step.events)
        if (chosen := self.selection.part_of(step)) is None:
            return
        self._last_selected = step.input.seq + len(step.decisions)
        run = None if self.whole else self._folder.add(chosen)[1]
        if run is not None and run.steps > 1:
            return
        state = self.core.snapshot()
        if run is not None:
            self.entries.append(Entry(step.input, step.turn, run, _run_causes(nodes), state))
            return
        shown = {event.seq for event in chosen.events}
        for node in nodes:
            if node.event.seq in shown:
                self.entries.append(Entry(node.event, node.turn, None, _causes(node), state))


def _causes(node: Node) -> tuple[tuple[str, Event], ...]:
    return tuple((role, cause.event) for role, cause in node.causes)


def _run_causes(nodes: list[Node]) -> tuple[tuple[str, Event], ...]:
    """What decided its fate, then what asked for it."""
    causes = (cause for node in reversed(nodes) for cause in _causes(node))
    return tuple(cause for cause in causes if cause[1] is not nodes[0].event)
