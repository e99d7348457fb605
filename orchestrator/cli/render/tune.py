"""A sweep of the waits, and the advice that follows from it, for a terminal."""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil

from orchestrator.analysis.tune import ENDPOINT, Cost, Curve, Sweep
from orchestrator.analysis.tune.endpoint import Point, Tradeoff
from orchestrator.cli.render.screen import Screen, counted, millis

MAX_ROWS = 12
FEW_TURNS = 30
BAR_CELLS = 20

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


def print_sweep(total: Sweep, rate: float, every_row: bool) -> None:
    screen, endpoint = Screen(), total.endpoint
    swept = total.calls if total.curves else 0
    screen.write(f"{counted(swept + endpoint.calls, 'call')} swept", "bold")
    if left_out := total.calls + total.skipped - swept - endpoint.calls:
        screen.write(f"{counted(left_out, 'call')} left out, with no evidence about these waits")
    chosen: dict[str, tuple[int, int]] = {}
    if endpoint.calls:
        _print_tradeoff(screen, endpoint, rate, every_row)
        if fitted := endpoint.recommended(rate):
            chosen[ENDPOINT] = fitted.value, endpoint.turns
    for name, curve in total.curves.items() if swept else ():
        screen.heading(f"{name}: {_SUBJECTS[name][0]}")
        if curve.turns or every_row:
            _print_costs(screen, curve, curve.costs if every_row else _telling(curve))
        for sentence in _advice(name, curve):
            screen.write(sentence, margin="  ")
        if curve.best:
            chosen[name] = curve.best.value, curve.turns
    if chosen:
        screen.heading("[policy]")
    for name, (value, turns) in chosen.items():
        # Too little evidence is shown, but does nothing when pasted.
        off, only = ("# ", "only ") if turns < FEW_TURNS else ("", "")
        screen.line(f"{off}{name} = {value}  # from {only}{counted(turns, 'turn')}")


def _print_tradeoff(screen: Screen, found: Tradeoff, rate: float, every_row: bool) -> None:
    screen.heading(f"{ENDPOINT}: talk-overs against the wait for a reply")
    fitted, points = found.fit(rate), found.points
    worst = max(map(found.rate, points)) or 1
    rows = []
    for at, point in enumerate(points):
        least = ">=" * found.is_lower_bound(point)
        marks = ["to try" if least else "fitted"] * (point is fitted)
        marks += ["recorded"] * (point.value in found.recorded)
        if every_row or marks or at % ceil(len(points) / MAX_ROWS) == 0:
            share, wait = found.rate(point), millis(found.mean_wait(point))
            bar = "#" * ceil(BAR_CELLS * share / worst)
            cells = wait, f"{point.talk_overs:,}", f"{least}{share:.1%}", bar, ", ".join(marks)
            rows.append((str(point.value), *cells))
    screen.table(("value", "mean wait", "talk-overs", "rate", "", ""), rows, ">>>><<")
    for sentence in _endpoint_advice(found, fitted, rate):
        screen.write(sentence, margin="  ")


def _endpoint_advice(found: Tradeoff, fitted: Point | None, rate: float) -> Iterator[str]:
    turns, pauses = counted(found.turns, "finished turn"), counted(found.pauses, "pause")
    yield f"From {turns} and {pauses} in mid-turn, in {counted(found.calls, 'call')}."
    if found.marked:
        yield f"The ASR ended {found.marked:,} of these itself, which no value changes."
    if any(map(found.is_lower_bound, found.points)):
        yield f"Above {min(found.recorded)}, the true rates may be much higher than these."
        yield "A pause that outlasted its reply's first second looks like the end of a turn."
    if fitted and found.is_lower_bound(fitted):
        yield f"No recommendation: {rate * 100:g}% of talk-overs needs {fitted.value} or more."
        yield "Record new calls with a longer wait than that, and tune those alone."
    elif fitted:
        yield f"Recommended for at most {rate * 100:g}% of talk-overs: {fitted.value}."
    elif found.has_effect:
        yield f"No recommendation: every value tried talks over more than {rate * 100:g}%."
    else:
        yield "No recommendation."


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
