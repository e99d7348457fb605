"""Checks the core's one fast path, `ONLY_COUNTS`, by asking the machines that it skipped."""

from collections.abc import Iterable, Iterator

from orchestrator.core.state import State
from orchestrator.core.step import ask_every_machine
from orchestrator.replayer import Replayer
from turn_events import Event, Input, SessionStarted, type_name


def skipped_work(state: State) -> str:
    """What the last step left undone, or nothing if it was complete."""
    made, wake = len(state.decisions), state.wake
    ask_every_machine(state)
    if missed := state.decisions[made:]:
        return f"a machine had still to decide {type_name(missed[0])} ({missed[0].reason})"
    return "a deadline had come closer" if state.wake < wake else ""


def audit(start: SessionStarted, events: Iterable[Event]) -> list[tuple[str, str]]:
    """Replay a call, and give the first step that was different or left something undone."""
    core, found = Replayer(start), []

    def checked() -> Iterator[Event]:
        for event in events:
            yield event
            if isinstance(event, Input) and (skipped := skipped_work(core.state)):
                where = f"After event {event.seq}, {type_name(event)}"
                found.append(("fast_path", f"{where}, {skipped}."))

    if divergence := next(core.divergences(checked()), None):
        found.append(("divergence", f"Event {divergence.seq}: {divergence.problem}."))
    return found[:1]
