"""Cuts a call down to the fewest inputs that still show what went wrong in it."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.analysis.check import Finding, check
from orchestrator.analysis.check.findings import DIAGNOSES, VIOLATIONS
from orchestrator.analysis.replay import replay
from orchestrator.analysis.shrink.divergence import shrink_divergence
from orchestrator.analysis.shrink.rerun import EventList, Step, run_steps, steps_of
from orchestrator.analysis.summary import events_of
from orchestrator.errors import ConfigError
from orchestrator.replayer import refuse_hosted
from turn_events import inputs as i
from turn_events.base import Input
from turn_events.log.store import StoredSession
from turn_events.masking import masked

MAX_WORK = 5_000_000
"""How many inputs `shrink` runs in all. It then stops, with the smallest call found so far."""
DIVERGENCE = "divergence"
CRASH = "crash"

_SETS_UP = (i.Connected, i.Admitted)


class Shrunk(Struct, frozen=True):
    """`call` is masked. `expects` is what holds of it once the fault is mended, or should last."""

    kind: str
    call: EventList
    inputs_before: int
    expects: Literal["no_violation", "same_decisions"]

    @property
    def inputs(self) -> int:
        return _count_inputs(self.call)


def shrink(session: StoredSession, kind: str | None = None) -> Shrunk:
    """Without `kind`: a crash or violation of today's core, else a divergence, else a diagnosis."""
    if kind not in (None, DIVERGENCE, CRASH, *VIOLATIONS, *DIAGNOSES):
        raise ConfigError(f"there is no finding called {kind}; `check` prints the names")
    refuse_hosted(session.start)
    recorded = EventList(map(masked, events_of(session)))
    diverges = not replay(recorded).identical  # This also refuses a policy that cannot be read.
    steps = list(steps_of(recorded.events))
    today, findings = _run(recorded.start, steps)
    kind = kind or _worst(recorded, findings, diverges)
    before = _count_inputs(recorded)
    if kind == DIVERGENCE:
        return Shrunk(kind, shrink_divergence(recorded), before, "same_decisions")
    shown = next((finding for finding in findings if finding.kind == kind), None)
    if shown is None:
        raise ConfigError(
            f"today's core shows no {kind} on these inputs, masked and with an ideal speaker"
        )
    shown_at = today.events[min(shown.seqs[-1], len(today.events) - 1)].t
    fewest = _Search(recorded.start, kind).fewest(steps, shown_at)
    call, _ = _run(recorded.start, fewest)
    return Shrunk(kind, call, before, "same_decisions" if kind in DIAGNOSES else "no_violation")


def _worst(recorded: EventList, findings: list[Finding], diverges: bool) -> str:
    # A recorded violation comes before a divergence, whose test would hold the core to that fault.
    for finding in (*findings, *check(recorded)):
        if finding.severity == "violation":
            return finding.kind
    if diverges:
        return DIVERGENCE
    if not findings:
        raise ConfigError("the call has no finding and replays identically: nothing to shrink")
    return findings[0].kind


def _count_inputs(call: EventList) -> int:
    return sum(isinstance(event, Input) for event in call.events)


def _run(start: i.SessionStarted, steps: list[Step]) -> tuple[EventList, list[Finding]]:
    log = EventList()
    try:
        run_steps(start, steps, log)
    except Exception as error:
        return log, [Finding(CRASH, "violation", 0, (len(log.events) - 1,), repr(error), "")]
    return log, check(log)


class _Search:
    def __init__(self, start: i.SessionStarted, kind: str) -> None:
        self._start, self._kind = start, kind
        self._work = 0

    def fewest(self, steps: list[Step], shown_at: int) -> list[Step]:
        """The cheap and likely cuts come first, so that the thorough search has little to do."""
        steps = self._first(steps, [[step for step in steps if step.event.t <= shown_at]])
        steps = self._first(steps, _endings(steps))
        steps = self._without_needless(steps)
        steps = self._without_needless(self._first(steps, _audio_joined(steps)))
        return self._first(steps, _brought_forward(steps))

    def _without_needless(self, steps: list[Step]) -> list[Step]:
        """Delta debugging: drop ever smaller runs, until no single input can go."""
        size = max(1, len(steps) // 2)
        while True:
            count, at = len(steps), 0
            while at < len(steps) and self._work <= MAX_WORK:
                if self._shows(rest := steps[:at] + steps[at + size :]):
                    steps = rest
                else:
                    at += size
            if size == 1 and len(steps) == count:
                return steps
            size = max(1, size // 2)

    def _first(self, steps: list[Step], smaller: Iterable[list[Step]]) -> list[Step]:
        return next(filter(self._shows, smaller), steps)

    def _shows(self, steps: list[Step]) -> bool:
        self._work += len(steps)
        if self._work > MAX_WORK:
            return False
        return any(finding.kind == self._kind for finding in _run(self._start, steps)[1])


def _endings(steps: list[Step]) -> Iterator[list[Step]]:
    """Ever longer endings of the call, each after what it takes to have a call at all."""
    size = 16
    while size < len(steps):
        set_up = {type(step.event): step for step in steps[:-size] if type(step.event) in _SETS_UP}
        yield sorted(set_up.values(), key=lambda step: step.event.seq) + steps[-size:]
        size *= 2


def _audio_joined(steps: list[Step]) -> Iterator[list[Step]]:
    """Each run of audio as one chunk, for a fault that needs so much of it and not so many."""
    joined = steps[:1]
    for step in steps[1:]:
        last, chunk = joined[-1].event, step.event
        if (
            type(last) is i.AudioChunk
            and type(chunk) is i.AudioChunk
            and last.request == chunk.request
        ):
            joined[-1] = joined[-1]._replace(event=replace(last, bytes=last.bytes + chunk.bytes))
        else:
            joined.append(step)
    yield joined


def _brought_forward(steps: list[Step]) -> Iterator[list[Step]]:
    """The same inputs without the empty time before them."""
    first = next((step.event.t for step in steps if type(step.event) not in _SETS_UP), 0)
    yield [
        step._replace(event=replace(step.event, t=max(0, step.event.t - first))) for step in steps
    ]
