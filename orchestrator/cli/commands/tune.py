"""`tune`: which waits recorded calls needed."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from math import ceil
from typing import Annotated, Any

import typer

from orchestrator.analysis.tune import DEFAULT_VALUES, Cost, Curve, Sweep, Values, combine, sweep
from orchestrator.cli.arguments import AsJson, policy_field
from orchestrator.cli.batch import Batch, Dask, Workers
from orchestrator.cli.output import print_json
from orchestrator.cli.render.screen import Screen, counted, millis
from orchestrator.core.policy import read_policy
from orchestrator.errors import ConfigError
from turn_events.log.address import Address
from turn_events.log.reader import open_sessions
from turn_events.log.store import ListedSession, LogError

MAX_VALUES = 1000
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


def tune(
    sources: Annotated[
        list[Address],
        typer.Argument(
            metavar="SOURCE",
            parser=Address,
            help="Databases' files or URLs, or exported .jsonl files.",
        ),
    ],
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=V1,V2", help="Try only these values. Repeatable."),
    ] = None,
    workers: Workers = None,
    dask: Dask = None,
    as_json: AsJson = False,
) -> None:
    """Sweep the waits over recorded calls.

    It shows the audio that each value would miss, and the delay that it would add.
    """
    values = _values(settings) if settings else DEFAULT_VALUES
    batch, calls = Batch(workers, dask), _calls(sources)
    if not calls:
        raise LogError(f"{', '.join(map(str, sources))}: holds no sessions")
    total = combine(batch.calls(partial(sweep, values=values), calls), values)
    if as_json:
        print_json(_report(total) | {"failed": batch.failed})
    else:
        _print_sweep(total, every_row=bool(settings))
    batch.exit_if_failed()


def _values(settings: list[str]) -> Values:
    values: dict[str, list[int]] = {}
    for text in settings:
        key, equals, listed = text.partition("=")
        name = policy_field(key)
        if name not in DEFAULT_VALUES:
            raise ConfigError(f"--set {text}: tune sweeps {', '.join(DEFAULT_VALUES)}")
        try:
            policies = [read_policy({name: each.strip()}) for each in listed.split(",") if equals]
        except ValueError as error:
            raise ConfigError(f"--set {text}: {error}") from None
        tried = [getattr(policy, name) for policy in policies] or DEFAULT_VALUES[name]
        values[name] = sorted({*values.get(name, ()), *tried})
        if len(values[name]) > MAX_VALUES:
            raise ConfigError(f"--set {name}: at most {MAX_VALUES} values can be tried")
    return values


def _calls(sources: list[Address]) -> list[ListedSession]:
    """A call that is in a database and in an export is evidence only once."""
    found: dict[str, ListedSession] = {}
    for source in sources:
        for call in open_sessions(source):
            found.setdefault(call.id, call)
    return list(found.values())


def _report(total: Sweep) -> dict[str, Any]:
    return {
        "calls": total.calls,
        "skipped_calls": total.skipped,
        "recommended": {name: it.best.value for name, it in total.curves.items() if it.best},
        "settings": {name: _curve_report(curve) for name, curve in total.curves.items()},
    }


def _curve_report(curve: Curve) -> dict[str, Any]:
    return {
        "recorded": sorted(curve.recorded),
        "evidence_turns": curve.turns,
        "evidence_calls": curve.calls,
        "longest_needed_ms": curve.longest / 1000 if curve.turns else None,
        "values": [
            {
                "value": cost.value,
                "missed_turns": cost.missed_turns,
                "missed_audio_ms": round(cost.missed_audio / 1000),
                "delayed_turns": cost.delayed_turns,
                "delay_ms": round(cost.delay / 1000),
            }
            for cost in curve.costs
        ],
    }


def _print_sweep(total: Sweep, every_row: bool) -> None:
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
