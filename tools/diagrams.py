"""A turn's state diagram, drawn from the moves that the core makes in seeded simulated calls."""

from collections.abc import Iterable, Iterator

from orchestrator.testing.simulation import simulate_call
from turn_events import Event, type_name
from turn_events import decisions as d

SEEDS = 100
START = "[*]"

# The first name whose decisions have all been made for a turn is its state.
_STATES: tuple[tuple[str, set[type[d.Decision]]], ...] = (
    ("over", {d.TurnEnded, d.TurnSettled}),
    ("discarding", {d.TurnEnded}),
    ("cut", {d.TurnCut}),
    ("draining", {d.TurnSettled}),
    ("playing", {d.StartPlayback}),
    ("requested", {d.SendRequest}),
    ("opened", {d.TurnOpened}),
)


def turn_diagram() -> Iterator[str]:
    """Mermaid lines."""
    moves = {move for seed in range(SEEDS) for move in _moves(simulate_call(seed)[1].events)}
    order = [START, *(name for name, _ in reversed(_STATES))]
    yield "stateDiagram-v2"
    for old, new, cause in sorted(moves, key=lambda it: (order.index(it[0]), order.index(it[1]))):
        yield f"    {old} --> {new}: {cause}"


def _moves(events: Iterable[Event]) -> Iterator[tuple[str, str, str]]:
    made: dict[int, set[type[d.Decision]]] = {}
    for event in events:
        if isinstance(event, d.Decision) and event.turn:
            so_far = made.setdefault(event.turn, set())
            old = _state(so_far)
            so_far.add(type(event))
            if (new := _state(so_far)) != old:
                yield old, new, type_name(event)


def _state(made: set[type[d.Decision]]) -> str:
    return next((name for name, needed in _STATES if needed <= made), START)
