"""Checks the core's one fast path, `ONLY_COUNTS`, by asking the machines that it skipped."""

from collections.abc import Iterable, Iterator

from orchestrator.core.state import State
from orchestrator.core.step import ask_every_machine, step
from turn_events import Event, Input, SessionStarted, type_name


def skipped_work(state: State) -> str:
    """What the last step left undone, or nothing if it was complete."""
    made, wake = len(state.decisions), state.wake
    ask_every_machine(state)
    if missed := state.decisions[made:]:
        return f"a machine had still to decide {type_name(missed[0])} ({missed[0].reason})"
    return "a deadline had come closer" if state.wake < wake else ""


def audit(start: SessionStarted, events: Iterable[Event]) -> Iterator[str]:
    """The first step of a call that left something undone."""
    state = State(start)
    for event in events:
        if isinstance(event, Input):
            step(state, event)
            if skipped := skipped_work(state):
                yield f"After event {event.seq}, {type_name(event)}, {skipped}."
                return
