"""A sweep of the waits, and the advice that follows from it, for a terminal."""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil

from orchestrator.analysis.tune import Cost, Curve, Sweep
from orchestrator.cli.render.screen import Screen, counted, millis

MAX_ROWS = 12
FEW_TURNS = 30

# What each setting waits for, and what a turn must have had to be evidence about it.
_SUBJECTS = {
    "quiet_ms": ("the wait for more audio after turnComplete", "more audio after turnComplete"),
    "silent_ms": ("the wait for the first audio after turnComplete", "turnComplete before audio"),
    "reply_ms": ("the wait for a flushed cue's reply to begin", "a request and its reply"),
    "guard_ms": (
        "how long after turnComplete output is still the old turn's",
        "a repeated turnComplete, or one in mid-audio",
    ),
}
_TITLES = ("value", "turns missed", "audio missed", "turns delayed", "delay added")


def print_sweep(total: Sweep, every_row: bool) -> None:
    screen = Screen()
    screen.write(f"{counted(total.calls, 'call')} swept", "bold")
    if total.skipped:
        skipped = counted(total.skipped, "call")
        screen.write(f"{skipped} left out: the output has ids, or the times are estimates")
    if not total.calls:
        return
    for name, curve in total.curves.items():
        screen.heading(f"{name}: {_SUBJECTS[name][0]}")
        if curve.turns or every_row:
            _print_costs(screen, curve, curve.costs if every_row else _telling(curve))
        for sentence in _advice(name, curve):
            screen.write(sentence, margin="  ")
    if chosen := {name: (it.best, it.turns) for name, it in total.curves.items() if it.best}:
        screen.heading("[policy]")
        for name, (best, turns) in chosen.items():
            # Too little evidence is shown, but does nothing when pasted.
            off, only = ("# ", "only ") if turns < FEW_TURNS else ("", "")
            screen.line(f"{off}{name} = {best.value}  # from {only}{counted(turns, 'turn')}")


def _telling(curve: Curve) -> list[Cost]:
    """Some of the values at which the misses change, the best, the recorded and the last."""
    costs = curve.costs
    steps = [costs[0], *(it for was, it in pairwise(costs) if it.missed_audio != was.missed_audio)]
    shown = {cost.value for cost in steps[:: ceil(len(steps) / MAX_ROWS)]}
    shown.update(curve.recorded, [costs[-1].value])
    if curve.best:
        best = costs.index(curve.best)
        shown.update(cost.value for cost in costs[max(0, best - 1) : best + 1])
    return [cost for cost in costs if cost.value in shown]


def _print_costs(screen: Screen, curve: Curve, costs: list[Cost]) -> None:
    rows, best = [], curve.best
    for cost in costs:
        marks = ["best"] * (cost is best) + ["recorded"] * (cost.value in curve.recorded)
        missed = (str(cost.missed_turns), millis(cost.missed_audio))
        delayed = (str(cost.delayed_turns), millis(cost.delay))
        rows.append((str(cost.value), *missed, *delayed, ", ".join(marks)))
    screen.table((*_TITLES, ""), rows, ">>>>><")


def _advice(name: str, curve: Curve) -> Iterator[str]:
    if not curve.turns:
        yield f"No recommendation: no turn had {_SUBJECTS[name][1]}."
        return
    evidence = f"{counted(curve.turns, 'turn')} in {counted(curve.calls, 'call')}"
    yield f"The longest wait needed, of {evidence}, was {millis(curve.longest)}."
    if (best := curve.best) is None:
        yield "No recommendation: even the value that misses least fails that many turns."
        return
    yield f"Recommended: {best.value}."
    if best.missed_turns:
        yield f"Every value tried misses some: this one in {counted(best.missed_turns, 'turn')}."
    else:
        thin = "That is little evidence: " if curve.turns < FEW_TURNS else "With no margin added, "
        yield f"{thin}up to 1 in {curve.turns + 1:,} such turns may need longer."
