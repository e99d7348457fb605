"""Which events to show: each input with its decisions, filtered, and routine traffic folded."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches

import msgspec
from msgspec import Struct

from orchestrator.errors import ConfigError
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from orchestrator.ledger.rounds import FATES
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event, Unknown
from turn_events.codec import EVENT_TYPES, UNREADABLE
from turn_events.log.store import LogError, StoredSession

RUN_TEXT_CHARS = 200

_OUTPUT = frozenset((i.AudioChunk, i.TextChunk, i.Thinking, i.WordTiming))
_NEEDS_NO_DECISION = frozenset((i.MicAudio, i.VideoFrame, i.WordTiming))


class Step(Struct):
    """An input with its decisions. `turn` is the turn that the input is mainly about, or 0."""

    input: Event
    decisions: list[Event]
    turn: int = 0

    @property
    def events(self) -> list[Event]:
        return [self.input, *self.decisions]


class _Placed(Struct):
    cause: int = -1
    turn: int = 0


def _place(event: Unknown) -> _Placed:
    try:
        return msgspec.json.decode(event.json, type=_Placed)
    except UNREADABLE:  # It is masked.
        return _Placed()


def turn_of(event: Event) -> int:
    """The turn that an event names, or 0."""
    return _place(event).turn if type(event) is Unknown else getattr(event, "turn", 0)


def read_steps(session: StoredSession, ledger: Ledger) -> Iterator[Step]:
    """What is stored and the ledger has yet to see. It is fed a block ahead of the steps."""

    def news() -> Iterator[Event]:
        for block in session.blocks(ledger.last.seq):
            ledger.feed(block)
            yield from block

    return steps_of(news(), ledger)


def steps_of(events: Iterable[Event], ledger: Ledger) -> Iterator[Step]:
    """Groups events that the ledger has seen. A `LogError` comes after the last step before it."""
    step = None
    try:
        for event in events:
            decided = isinstance(event, d.Decision) or (
                type(event) is Unknown and _place(event).cause >= 0
            )
            if decided and step is not None:
                step.decisions.append(event)
                continue
            if step is not None:
                yield _with_turn(step, ledger)
            step = Step(event, [])
    except LogError:
        yield from [_with_turn(step, ledger)] if step else ()
        raise
    yield from [_with_turn(step, ledger)] if step else ()


def _with_turn(step: Step, ledger: Ledger) -> Step:
    for decision in step.decisions:
        if isinstance(decision, FATES):
            step.turn = decision.turn
            return step
    event = step.input
    if type(event) is i.WordTiming or type(event) is i.ContextAdded:
        step.turn = ledger.requests.get(event.request, 0)
        return step
    step.turn = turn_of(event)
    if step.decisions and not step.turn:
        turns = list(filter(None, map(turn_of, step.decisions))) or [0]
        if type(event) is i.Timer or len(set(turns)) == 1:
            step.turn = turns[0]
    return step


def event_types(names: Iterable[str]) -> frozenset[type[Event]]:
    """The types with these names, in any letter case and with or without separators."""
    known = {_plain(name): kind for name, kind in EVENT_TYPES.items()}
    found = set()
    for name in names:
        if _plain(name) not in known:
            raise ConfigError(f"there is no event type {name!r}; {_suggestion(name.casefold())}")
        found.add(known[_plain(name)])
    return frozenset(found)


def _plain(name: str) -> str:
    return name.casefold().replace("_", "").replace("-", "")


def _suggestion(name: str) -> str:
    close = [known for known in EVENT_TYPES if name in known]
    close = close or get_close_matches(name, EVENT_TYPES)
    if close:
        return f"close ones are {', '.join(close)}"
    return "types have names such as cue, audio_chunk and turn_ended"


def span(turn: TurnRecord, now: int) -> tuple[int, int]:
    """When a turn opened, and when the last thing happened to it: `now`, unless it is over."""
    times = turn.timings
    if times.ended is None or times.settled is None:
        return times.opened, now
    return times.opened, max(at for at in msgspec.structs.astuple(times) if at is not None)


class Selection(Struct, frozen=True):
    """Empty `turns` or `types` select all. Times are microseconds, and both ends count."""

    turns: frozenset[int] = frozenset()
    types: frozenset[type[Event]] = frozenset()
    since: int = 0
    until: int | None = None

    def is_past(self, t: int) -> bool:
        return self.until is not None and t > self.until

    def turns_of(self, ledger: Ledger) -> list[TurnRecord]:
        return [turn for turn in ledger.turns.values() if self._has_turn(turn, ledger.duration)]

    def _has_turn(self, turn: TurnRecord, now: int) -> bool:
        opened, last = span(turn, now)
        named = not self.turns or turn.id in self.turns
        return named and last >= self.since and not self.is_past(opened)

    def steps(self, steps: Iterable[Step]) -> Iterator[Step]:
        for step in steps:
            if self.is_past(step.input.t):
                return
            if chosen := self.part_of(step):
                yield chosen

    def part_of(self, step: Step) -> Step | None:
        """A selected input keeps all its decisions, and a selected decision keeps its input."""
        if step.input.t < self.since or self.is_past(step.input.t):
            return None
        if self.turns and not self._in_turns(step):
            return None
        if not self.types or type(step.input) in self.types:
            return step
        chosen = [each for each in step.decisions if type(each) in self.types]
        return Step(step.input, chosen, step.turn) if chosen else None

    def events(self, steps: Iterable[Step]) -> Iterator[Event]:
        """The selected events alone."""
        for step in self.steps(steps):
            yield from (each for each in step.events if not self.types or type(each) in self.types)

    def _in_turns(self, step: Step) -> bool:
        return step.turn in self.turns or not self.turns.isdisjoint(map(turn_of, step.decisions))


class Run(Struct):
    """Routine steps of one stream and one turn, all with the same fate."""

    first: Step
    last: Step
    fate: object
    steps: int = 0
    audio_ms: float = 0
    loud: int = 0
    checks: int = 0
    played_bytes: int | None = None
    text: str = ""
    """The start of its text: a little over `RUN_TEXT_CHARS`, if there is more."""

    def add(self, step: Step) -> None:
        event = step.input
        self.last = step
        self.steps += 1
        if type(event) is i.MicAudio:
            self.audio_ms += event.bytes * 500 / event.rate
            self.loud += event.loud
        elif type(event) is i.AudioChunk:
            self.audio_ms += event.bytes * 500 / event.rate
        elif type(event) is i.Timer:
            self.checks += 1
        elif type(event) is i.Played:
            self.played_bytes = event.bytes
        elif type(event) is i.TextChunk and len(self.text) <= RUN_TEXT_CHARS:
            self.text += event.text


class Folder:
    """Folds streams that interleave. Any other step, or a change of fate, ends every run."""

    def __init__(self) -> None:
        self._runs: dict[tuple[type[Event], int], Run] = {}

    def fold(self, steps: Iterable[Step]) -> Iterator[Step | Run]:
        """The last runs stay open for more steps, until `close`."""
        for step in steps:
            closed, run = self.add(step)
            yield from closed
            if run is None:
                yield step

    def add(self, step: Step) -> tuple[Sequence[Step | Run], Run | None]:
        """What the step brings to an end, and the run that it is part of if it is routine."""
        routine = _routine(step)
        if routine is None:
            return self.close(), None
        stream, fate = (routine[0], step.turn), routine[1]
        run = self._runs.get(stream)
        closed = self.close() if run is not None and run.fate != fate else ()
        if run is None or closed:
            run = self._runs[stream] = Run(step, step, fate)
        run.add(step)
        return closed, run

    def close(self) -> list[Step | Run]:
        """The open runs, oldest first. A run of one step is just that step."""
        closed = [run if run.steps > 1 else run.first for run in self._runs.values()]
        self._runs.clear()
        return closed


def _routine(step: Step) -> tuple[type[Event], object] | None:
    """A routine step's stream and fate."""
    event, kind = step.input, type(step.input)
    if not step.decisions:
        if kind in _NEEDS_NO_DECISION or (type(event) is i.Played and not event.cleared):
            return kind, None
    elif len(step.decisions) == 1:
        decision = step.decisions[0]
        if kind in _OUTPUT and isinstance(decision, FATES):
            return kind, (type(decision), decision.reason, getattr(decision, "guess", False))
        if kind is i.Timer and type(decision) is d.CheckPlayback:
            return i.Played, None
    return None
