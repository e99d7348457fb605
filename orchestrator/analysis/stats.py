"""Latencies, outcomes and tokens over many calls."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from orchestrator.analysis.stats_turns import LATENCIES, TurnMeasures, measure_with_start
from turn_events.log.store import StoredSession


class Spread(Struct, frozen=True):
    """Milliseconds. A percentile is the nearest rank, so it is a value that was measured."""

    count: int
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None
    max: float | None = None


class Share(Struct, frozen=True):
    turns: int
    share: float


class Stats(Struct, frozen=True):
    """A share is of all turns, but an admission's is of those that had one."""

    calls: int
    untimed_calls: int
    """Imported calls whose times are estimates. They give no latencies."""
    turns: int
    latency_ms: dict[str, Spread]
    outcomes: dict[str, Share]
    admissions: dict[str, Share]
    missed_deadlines: dict[str, Share]
    input_tokens: int
    output_tokens: int


class Measured(Struct, frozen=True):
    """One call's part, for `combine`."""

    untimed: bool
    turns: list[TurnMeasures]


def gather(sessions: Iterable[StoredSession]) -> Stats:
    return combine(map(measured, sessions))


def measured(session: StoredSession) -> Measured:
    start, turns = measure_with_start(session)
    return Measured(start.estimated_times, turns)


def combine(parts: Iterable[Measured]) -> Stats:
    latencies = {name: array("q") for name in LATENCIES}
    outcomes, admissions, late = Counter[str](), Counter[str](), Counter[str]()
    calls = untimed = input_tokens = output_tokens = 0
    for part in parts:
        calls += 1
        untimed += part.untimed
        for turn in part.turns:
            for name, latency in () if part.untimed else turn.latencies.items():
                latencies[name].append(latency)
            outcomes[turn.outcome or "open"] += 1
            if turn.admission:
                admissions[turn.admission] += 1
            for stage in turn.late_stages:
                late[stage] += 1
            input_tokens += turn.input_tokens
            output_tokens += turn.output_tokens
    turns = outcomes.total()
    return Stats(
        calls,
        untimed,
        turns,
        {name: _spread(values) for name, values in latencies.items()},
        _shares(outcomes, turns),
        _shares(admissions, admissions.total()),
        _shares(late, turns),
        input_tokens,
        output_tokens,
    )


def _spread(values: Sequence[int]) -> Spread:
    if not values:
        return Spread(0)
    ordered = sorted(values)
    ranks = ((len(ordered) * percent - 1) // 100 for percent in (50, 95, 99, 100))
    return Spread(len(ordered), *(ordered[rank] / 1000 for rank in ranks))


def _shares(counts: Counter[str], whole: int) -> dict[str, Share]:
    return {name: Share(count, round(count / whole, 6)) for name, count in counts.most_common()}
