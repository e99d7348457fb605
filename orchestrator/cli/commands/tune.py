"""`tune`: which waits recorded calls needed."""

from functools import partial
from math import isnan
from typing import Annotated, Any

from orchestrator.analysis.tune import (
    DEFAULT_VALUES,
    ENDPOINT,
    Curve,
    Sweep,
    Values,
    combine,
    sweep,
)
from orchestrator.analysis.tune.endpoint import Tradeoff
from orchestrator.cli.arguments import AsJson, argument, option, policy_field
from orchestrator.cli.batch import Batch, Dask, Workers
from orchestrator.cli.output import print_json
from orchestrator.cli.render.tune import print_sweep
from orchestrator.core.policy import read_policy
from orchestrator.errors import ConfigError, blaming
from turn_events.log.address import Address
from turn_events.log.reader import open_sessions
from turn_events.log.store import ListedSession, LogError

MAX_VALUES = 1000
"""How many values `tune --set` may try for one setting."""


def tune(
    sources: Annotated[
        list[Address],
        argument("SOURCE", "Databases' files or URLs, or exported .jsonl files.", parser=Address),
    ],
    settings: Annotated[
        list[str] | None,
        option(
            "KEY=V1,V2",
            "Try only these values, and list them all. KEY alone tries its usual ones. Repeatable.",
            "--set",
        ),
    ] = None,
    talk_overs: Annotated[
        float,
        option("PERCENT", "The share of replies that may talk over the user.", min=0, max=100),
    ] = 5,
    workers: Workers = None,
    dask: Dask = None,
    as_json: AsJson = False,
) -> None:
    """Find the best waits for your recorded calls.

    For a cascade with a voice detector, it fits `endpoint_ms`. A pause counts as mid-turn if the
    user went on within 4 s before any reply was played, or if the reply talked over them. It picks
    the shortest wait that meets `--talk-overs`, and recommends that only if no call was recorded
    with a shorter one. Rates above the recorded wait are only lower bounds. Turns that the
    ASR ended itself do not change. Replies count as begun early only if they were.

    For Gemini, it shows the audio that each `quiet_ms`, `silent_ms`, `reply_ms` and `guard_ms`
    would have missed, and the delay that it would have added, as totals over all calls. For the
    last two it assumes that every turn was interrupted, which is the worst case. It recommends the
    shortest value that misses least, with no margin. With under 30 turns of evidence, that value is
    commented out in the `[policy]` table at the end.

    A value misses audio that its own turn would not have had. For `quiet_ms`, that is all that
    follows a longer gap after turnComplete. For `silent_ms` and `reply_ms`, it is a reply that
    begins later than that after turnComplete or its cue. For `guard_ms`, it is old audio that
    outlasts the guard, or new audio inside it. If n turns needed no more than a value, expect at
    most 1 in n + 1 to need more.

    Unless you give --set, it tries steps of 100 ms: `endpoint_ms` from 200 to 3,000, `quiet_ms` up
    to 6,000, `silent_ms` to 15,000 and `reply_ms` to 10,000. `guard_ms` goes to 1,000 in steps of
    50. --json lists every value, and marks a lower bound with `rate_is_lower_bound`.

    A log cannot show a gap longer than its own waits, so record with generous values and tune
    downwards. Calls are pooled, so tune each model, and calls with video, apart. Each setting is
    judged alone: `replay --set` shows one call under a whole policy. Calls that show nothing about
    these waits, or whose times are estimates, are counted and left out.
    """
    if isnan(talk_overs):
        raise ConfigError("--talk-overs: give a percentage from 0 to 100")
    values = _values(settings) if settings else DEFAULT_VALUES
    batch, calls = Batch(workers, dask), _calls(sources)
    if not calls:
        raise LogError(f"{', '.join(map(str, sources))}: holds no sessions")
    total = combine(batch.calls(partial(sweep, values=values), calls), values)
    if as_json:
        print_json(_report(total, talk_overs / 100) | {"failed": batch.failed})
    else:
        print_sweep(total, talk_overs / 100, every_row=bool(settings))
    batch.exit()


def _values(settings: list[str]) -> Values:
    values: dict[str, list[int]] = {}
    for text in settings:
        key, equals, listed = text.partition("=")
        name = policy_field(key)
        if name not in DEFAULT_VALUES:
            raise ConfigError(f"--set {text}: tune sweeps {', '.join(DEFAULT_VALUES)}")
        with blaming(f"--set {text}", ValueError):
            policies = [read_policy({name: each.strip()}) for each in listed.split(",") if equals]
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


def _report(total: Sweep, rate: float) -> dict[str, Any]:
    best = {ENDPOINT: total.endpoint.recommended(rate)} | {
        name: curve.best for name, curve in total.curves.items()
    }
    return {
        "calls": total.calls,
        "skipped_calls": total.skipped,
        "recommended": {name: it.value for name, it in best.items() if it},
        "settings": {name: _curve_report(curve) for name, curve in total.curves.items()},
        "endpoint": _endpoint_report(total.endpoint, rate),
    }


def _endpoint_report(found: Tradeoff, rate: float) -> dict[str, Any]:
    return {
        "recorded": sorted(found.recorded),
        "target_rate": round(rate, 6),
        "calls": found.calls,
        "finished_turns": found.turns,
        "pauses": found.pauses,
        "ended_by_asr": found.marked,
        "values": [
            {
                "value": point.value,
                "talk_overs": point.talk_overs,
                "rate": round(found.rate(point), 6),
                "rate_is_lower_bound": found.is_lower_bound(point),
                "mean_wait_ms": round(found.mean_wait(point) / 1000) if found.turns else None,
            }
            for point in found.points
            if found.calls
        ],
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
