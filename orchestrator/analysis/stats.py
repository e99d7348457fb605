"""Waits, talk-overs, latencies, outcomes and tokens over many calls."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import asdict

from orchestrator.analysis.stats_skim import skim
from orchestrator.analysis.stats_turns import LATENCIES, TurnMeasures, measure_turns
from orchestrator.analysis.stats_waits import PARTS, Wait, early_requests, is_wasted, waits
from orchestrator.ledger.ledger import Ledger
from turn_events.log.store import StoredSession


class Spread(Struct, frozen=True):
    """Milliseconds. A percentile is the nearest rank, so it is a value that was measured."""

    count: int
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None
    max: float | None = None


class Part(Spread, frozen=True):
    """The means of a wait's parts add up to the mean of the whole. Percentiles do not."""

    mean: float | None = None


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
    wait_ms: dict[str, Part]
    """From the user's last sound to the reply's first: the `whole`, and its parts."""
    talk_overs: Share
    """Of the replies that `wait_ms` covers."""
    early_requests: int
    wasted_requests: Share
    """Of the early ones."""


class Measured(Struct, frozen=True):
    """One call's part, for `combine`."""

    untimed: bool
    turns: list[TurnMeasures]
    waits: list[Wait]
    early: int
    wasted: int


def gather(sessions: Iterable[StoredSession]) -> Stats:
    """The figures that `stats --json` prints for these calls."""
    return combine(map(measured, sessions))


def measured(session: StoredSession) -> Measured:
    return measure_ledger(skim(session))


def measure_ledger(ledger: Ledger) -> Measured:
    untimed, early = ledger.start.estimated_times, early_requests(ledger)
    timed = [] if untimed else waits(ledger)
    return Measured(untimed, measure_turns(ledger), timed, len(early), sum(map(is_wasted, early)))


def combine(parts: Iterable[Measured]) -> Stats:
    latencies = {name: array("q") for name in LATENCIES}
    outcomes, admissions, late = Counter[str](), Counter[str](), Counter[str]()
    calls = untimed = input_tokens = output_tokens = talk_overs = early = wasted = 0
    waited = array("q")
    for part in parts:
        calls += 1
        untimed += part.untimed
        early += part.early
        wasted += part.wasted
        for wait in part.waits:
            waited.extend([sum(wait.parts), *wait.parts])
            talk_overs += wait.talked_over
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
    turns, columns = outcomes.total(), ("whole", *PARTS)
    wait_ms = {name: _part(waited[at :: len(columns)]) for at, name in enumerate(columns)}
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
        wait_ms,
        _share(talk_overs, wait_ms["whole"].count),
        early,
        _share(wasted, early),
    )


def _spread(values: Sequence[int]) -> Spread:
    if not values:
        return Spread(0)
    ordered = sorted(values)
    ranks = ((len(ordered) * percent - 1) // 100 for percent in (50, 95, 99, 100))
    return Spread(len(ordered), *(ordered[rank] / 1000 for rank in ranks))


def _part(values: Sequence[int]) -> Part:
    mean = round(sum(values) / len(values) / 1000, 3) if values else None
    return Part(**asdict(_spread(values)), mean=mean)


def _share(count: int, whole: int) -> Share:
    return Share(count, round(count / whole, 6) if whole else 0)


def _shares(counts: Counter[str], whole: int) -> dict[str, Share]:
    return {name: _share(count, whole) for name, count in counts.most_common()}
