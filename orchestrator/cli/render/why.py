"""An event's chain of causes, and the state at that point."""

from collections.abc import Iterator

from orchestrator.analysis.browse.snapshot import Snapshot
from orchestrator.analysis.browse.why import Explanation, meaning
from orchestrator.cli.render.events import EventRows
from orchestrator.cli.render.screen import clock
from orchestrator.cli.render.turns import print_title
from turn_events.inputs import SessionStarted


def print_why(start: SessionStarted, why: Explanation, whole: bool) -> None:
    asked = why.chain[0].event
    rows = EventRows(start, asked.seq + len(why.decisions), asked.t, whole)
    screen = rows.screen
    print_title(screen, start)
    rows.print_heading(f"Why {asked.seq} (each cause follows its effect)")
    for cause in why.chain:
        rows.print_event(cause.event, cause.turn)
        role = "" if cause.effect is None else f"This {cause.role} {cause.effect}."
        if remark := f"{cause.meaning} {role}".strip():
            rows.print_remark(remark)
    if why.goes_on:
        screen.write(f"The chain goes on: see --why {why.chain[-1].event.seq}.")
    if why.decisions:
        screen.heading(f"What {asked.seq} led to")
        for decision in why.decisions:
            rows.print_event(decision, beneath=True)
            if sentence := meaning(decision):
                rows.print_remark(sentence)
    if why.state is None:
        screen.heading("State")
        screen.write(f"Unknown: {why.no_state}", "yellow")
        return
    screen.heading(f"State at {clock(asked.t)}, after that input's decisions")
    for label, text in state_rows(why.state):
        screen.write(text, margin=f"  {label:15}")


def state_rows(state: Snapshot) -> Iterator[tuple[str, str]]:
    yield "pending turns", str(state.pending_turns)
    for turn in state.turns:
        yield f"turn {turn.id}", f"{turn.phase}; {turn.queued_ms} ms queued"
    yield "stream owner", f"turn {state.stream_owner}" if state.stream_owner else "none"
    speaker = f"turn {state.speaker_turn}, " if state.speaker_turn else ""
    yield "speaker", speaker + state.speaker
    yield "floor", state.floor
    due = state.next_deadline
    yield "next deadline", f"{clock(due.t)} ({due.waited_for})" if due else "none"
