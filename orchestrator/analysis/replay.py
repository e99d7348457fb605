"""Runs today's core over a recorded call's inputs, and compares the decisions."""

import sys
from collections.abc import Iterable
from itertools import chain
from typing import Any

from msgspec import Struct

from orchestrator.core.state import State, initial_state
from orchestrator.core.step import HANDLERS, next_deadline, step
from turn_events.base import Event, Input, Unknown
from turn_events.inputs import SessionStarted, Timer
from turn_events.log.store import LogError, StoredSession


class Divergence(Struct, frozen=True):
    """The first place where a log and the core differ. `cause` is the input before it."""

    seq: int
    problem: str
    recorded: Event | None
    replayed: Event | None
    cause: Input | None


class Replay(Struct, frozen=True):
    """`events` were found identical. `state` is the core's after them."""

    session: str
    events: int
    divergence: Divergence | None
    state: State

    @property
    def identical(self) -> bool:
        return self.divergence is None


def refuse_hosted(start: SessionStarted) -> None:
    """A recorder's log holds another framework's decisions, so the core has none to compare."""
    if start.host:
        raise LogError(
            f"session {start.session[:8]} records what {start.host} decided, "
            "and that logic cannot be re-run; use show, stats or check"
        )


def replay(session: StoredSession, until: int | None = None) -> Replay:
    """Replay a whole call, or only through the input that event `until` belongs to."""
    refuse_hosted(session.start)
    try:
        state = initial_state(session.start)
    except ValueError as error:
        raise LogError(f"session {session.start.session}, event 0: {error}") from None
    count, divergence = _compare(state, session.blocks(), until)
    return Replay(session.start.session, count, divergence, state)


def _compare(
    state: State, blocks: Iterable[list[Any]], until: int | None
) -> tuple[int, Divergence | None]:
    seq, last = 0, sys.maxsize if until is None else until
    cause: Input | None = None
    events = chain.from_iterable(blocks)
    for event in events:
        if seq > last:
            break
        t = event.t
        if type(event) not in HANDLERS or event.seq != seq or t < state.now:
            return seq, Divergence(seq, _misfit(event, seq), event, None, cause)
        if t > state.wake and (missed := _missed_deadline(state, event, cause)):
            return seq, missed
        cause = event
        try:
            decisions = step(state, event)
        except Exception as error:
            return seq, Divergence(seq, f"the core raised {error!r}", event, None, None)
        seq += 1
        for made in decisions:
            if made != (recorded := next(events, None)):
                problem = (
                    "the decisions differ" if recorded else "the log ends before this decision"
                )
                return seq, Divergence(seq, problem, recorded, made, cause)
            seq += 1
    return seq, None


def _missed_deadline(state: State, event: Input, cause: Input | None) -> Divergence | None:
    deadline = next_deadline(state)
    if deadline is None or deadline[0] >= event.t or event.t == state.now:
        return None
    timer = Timer(deadline[1], seq=event.seq, t=deadline[0])
    return Divergence(event.seq, "a deadline passes before this input", event, timer, cause)


def _misfit(event: Event, seq: int) -> str:
    if isinstance(event, Unknown):
        return "this version does not know the recorded event"
    if not isinstance(event, Input):
        return "the recorded decision is not made"
    if event.seq != seq:
        return f"event {event.seq} stands where event {seq} should"
    return "the recorded time goes backwards"
