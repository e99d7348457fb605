"""The one loop that runs the core again over recorded events."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from orchestrator.core.state import State
from orchestrator.core.step import next_deadline, step
from turn_events.base import Event, Input, Unknown
from turn_events.decisions import Decision
from turn_events.inputs import SessionEnded, SessionStarted, Timer
from turn_events.log.store import LogError


class Divergence(Struct, frozen=True):
    """A place where a log and the core differ. `cause` is the input before it."""

    seq: int
    problem: str
    recorded: Event | None
    replayed: Event | None
    cause: Input | None


def refuse_hosted(start: SessionStarted) -> None:
    """A recorder's log holds another framework's decisions, so the core has none to compare."""
    if start.host:
        raise LogError(
            f"session {start.session[:8]} records what {start.host} decided, "
            "and that logic cannot be re-run; use show, stats or check"
        )


class Replayer:
    """Today's core, given a call's recorded inputs. `events` counts those that have matched.

    Raises `LogError` for a recorder's log, or a policy that cannot be read.
    """

    def __init__(self, start: SessionStarted) -> None:
        refuse_hosted(start)
        try:
            self.state = State(start)
        except ValueError as error:
            raise LogError(f"session {start.session}, event 0: {error}") from None
        self.events = 0
        self._cause: Input | None = None

    def divergences(self, events: Iterable[Any], until: int = sys.maxsize) -> Iterator[Divergence]:
        """Go through the call's next events, which end with the last decision of an input.

        It stops after the input that event `until` belongs to. Only the first divergence is worth
        reading, but whoever takes them all has given the core every input that it knows.
        """
        state, seq, cause = self.state, self.events, self._cause
        owed: list[Any] = []  # Decisions that were made, and that the log has yet to show.
        for event in events:
            if owed:
                if (made := owed.pop()) == event:
                    seq += 1
                    continue
                yield Divergence(seq, "the decisions differ", event, made, cause)
            if seq > until:
                break
            t, known = event.t, type(event) in state.handlers
            if not known or event.seq != seq or t < state.now:
                yield Divergence(seq, _misfit(event, seq), event, None, cause)
                if not known:
                    continue
            if t > state.wake and (missed := _missed_deadline(state, event, cause)):
                yield missed
            cause = event
            try:
                owed = step(state, event)[::-1]
            except Exception as error:
                yield Divergence(seq, f"the core raised {error!r}", event, None, None)
            seq += 1
        if owed:
            yield Divergence(seq, "the log ends before this decision", None, owed[-1], cause)
        self.events, self._cause = seq, cause

    def end(self, t: int) -> list[Decision]:
        """What the core would have decided, had the session broken off at this time."""
        return step(self.state, SessionEnded("error", t=t))


def _missed_deadline(state: State, event: Input, cause: Input | None) -> Divergence | None:
    deadline = next_deadline(state)
    if deadline is None or deadline.due >= event.t or event.t == state.now:
        return None
    timer = Timer(deadline.waited_for, seq=event.seq, t=deadline.due)
    return Divergence(event.seq, "a deadline passes before this input", event, timer, cause)


def _misfit(event: Event, seq: int) -> str:
    if isinstance(event, Unknown):
        return "this version does not know the recorded event"
    if not isinstance(event, Input):
        return "the recorded decision is not made"
    if event.seq != seq:
        return f"event {event.seq} stands where event {seq} should"
    return "the recorded time goes backwards"
