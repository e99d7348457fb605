"""The fold. It does no I/O, reads no clock, draws no random number and reads no words."""

from orchestrator.core.machine import NEVER, ONLY_COUNTS, Deadline
from orchestrator.core.state import State
from turn_events.base import Input
from turn_events.decisions import Decision


def step(state: State, event: Input) -> list[Decision]:
    """Fold a stamped input into `state`, and return its decisions, stamped to follow it.

    A late, repeated or unexpected input gets a decision and no exception. If this raises, the core
    has a bug and `state` must not be used again.
    """
    now = state.now = event.t
    decisions = state.decisions = []
    if state.handlers[type(event)](event) != ONLY_COUNTS or now >= state.wake:
        ask_every_machine(state)
    cause = seq = event.seq
    for decision in decisions:
        decision.seq = seq = seq + 1
        decision.t = now
        decision.cause = cause
    return decisions


def ask_every_machine(state: State) -> None:
    """Make every move that the state now allows, and meet every deadline that is due."""
    _advance(state)
    while (deadline := next_deadline(state)) and deadline.due <= state.now:
        deadline.meet()
        _advance(state)


def next_deadline(state: State) -> Deadline | None:
    """The earliest deadline of any machine, whose time `state.wake` is set to."""
    earliest = None
    for machine in state.timed:
        for deadline in machine.deadlines():
            # A wait for someone else takes silence as evidence, so it gives way to a stalled loop.
            if deadline.due < state.call.grace_until and machine is not state.playback:
                deadline.due = state.call.grace_until
            if earliest is None or deadline.due < earliest.due:
                earliest = deadline
    state.wake = earliest.due if earliest else NEVER
    return earliest


def _advance(state: State) -> None:
    """What ends goes first, as it may let a turn start."""
    state.noise.advance()
    moved = True
    while moved:
        state.debt.advance()
        state.replies.advance()
        state.turns.end_finished()
        state.actions.advance()
        state.tool_calls.advance()
        state.connection.advance()
        moved = state.queue.start_next() or state.playback.advance()
    state.call.advance()
