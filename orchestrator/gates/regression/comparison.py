"""How the candidates that passed differ from each other, and from a baseline."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil

from msgspec import Struct, structs

from orchestrator.errors import ConfigError
from orchestrator.gates.regression.formats import Deployment, Result
from orchestrator.gates.regression.rules import Candidate, Rule, Verdict


class Figures(Struct, frozen=True, rename="camel"):
    """All but the first four need the evidence of a run, and are None without it."""

    results: int
    first_chunk_p50_ms: float
    first_chunk_p95_ms: float
    first_chunk_worst_ms: float
    completed_p50_ms: float | None = None
    completed_p95_ms: float | None = None
    completed_worst_ms: float | None = None
    error_rate: float | None = None
    format_error_rate: float | None = None
    retries: int | None = None
    mean_input_tokens: float | None = None
    mean_output_tokens: float | None = None
    late_dropped: int | None = None


class Row(Struct, frozen=True, rename="camel"):
    """`change` is each figure less the baseline's, where both have it."""

    figures: Figures
    change: dict[str, float]


class Compared(Struct, frozen=True, rename="camel"):
    candidate: str
    deployment: Deployment | None
    overall: Row
    scenarios: dict[str, Row]


class Change(Struct, frozen=True, rename="camel"):
    """A candidate against its `baseline`. A finding is written as `scenario RULE`."""

    candidate: str
    baseline: str
    revised: list[str]
    new_findings: list[str]
    fixed_findings: list[str]


class Comparison(Struct, frozen=True):
    compared: list[Compared]
    failed: list[str]
    changes: list[Change]


def compare(verdict: Verdict, baseline: Verdict | None = None) -> Comparison:
    """A candidate's baseline is the one of its name, or else the baseline's only candidate."""
    earlier = {it.name: it for it in baseline.candidates if it.results} if baseline else {}
    only = next(iter(earlier.values())) if len(earlier) == 1 else None
    pairs = [(it, earlier.get(it.name, only)) for it in verdict.candidates]
    changes = [_change(now, before) for now, before in pairs if before]
    if baseline and not earlier:
        raise ConfigError("the baseline has no result for any of these scenarios")
    if baseline and not changes:
        raise ConfigError("the baseline has several candidates, and none with one of these names")
    compared = [_compared(now, before) for now, before in pairs if now.passed]
    return Comparison(compared, [it.name for it in verdict.candidates if not it.passed], changes)


def _compared(now: Candidate, before: Candidate | None) -> Compared:
    own, earlier = by_scenario(now), by_scenario(before) if before else {}
    rows = {scenario: _row(results, earlier.get(scenario)) for scenario, results in own.items()}
    # Overall figures of different suites say nothing about the model.
    alike = before.results if before and own.keys() == earlier.keys() else None
    return Compared(now.name, now.deployment, _row(now.results, alike), rows)


def by_scenario(candidate: Candidate) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for result in candidate.results:
        groups[result.scenario_id].append(result)
    return groups


def _row(results: Sequence[Result], earlier: Sequence[Result] | None) -> Row:
    figures = _figures(results)
    if not earlier:
        return Row(figures, {})
    values = structs.astuple(figures), structs.astuple(_figures(earlier))
    named = zip(Figures.__struct_encode_fields__, *values, strict=True)
    return Row(figures, {key: round(a - b, 4) for key, a, b in named if None not in (a, b)})


def _figures(results: Sequence[Result]) -> Figures:
    first_chunk = _spread([it.first_chunk_ready_ms for it in results])
    runs = [it.gate_run for it in results if it.gate_run]
    if not runs:
        return Figures(len(results), *first_chunk)
    # A server that reports no usage must not look like the cheapest.
    counted = [it for it in runs if it.input_tokens or it.output_tokens]
    return Figures(
        len(results),
        *first_chunk,
        *_spread([it.completed_ms for it in runs]),
        error_rate=_mean([bool(it.error) for it in runs]),
        format_error_rate=_mean([bool(it.format_errors) for it in runs]),
        retries=sum(it.retries for it in runs),
        mean_input_tokens=_mean([it.input_tokens for it in counted]) if counted else None,
        mean_output_tokens=_mean([it.output_tokens for it in counted]) if counted else None,
        late_dropped=sum(it.late_dropped for it in runs),
    )


def _spread(values: list[float]) -> tuple[float, float, float]:
    """p50, p95 and the worst, by nearest rank, so that each is a time that was measured."""
    values.sort()
    return values[ceil(len(values) / 2) - 1], values[ceil(len(values) * 95 / 100) - 1], values[-1]


def _mean(values: list[int]) -> float:
    return round(sum(values) / len(values), 4)


def _change(now: Candidate, before: Candidate) -> Change:
    revised = []
    if now.deployment and before.deployment:
        values = structs.astuple(before.deployment), structs.astuple(now.deployment)
        named = zip(Deployment.__struct_encode_fields__, *values, strict=True)
        revised = [f"{key}: {a} → {b}" for key, a, b in named if a != b and key != "candidate"]
    # A scenario that was added or removed since is no fault of the baseline.
    found, known = _found(now), _found(before, but=("MISSING_RESULT", "UNKNOWN_SCENARIO"))
    return Change(now.name, before.name, revised, sorted(found - known), sorted(known - found))


def _found(candidate: Candidate, but: Sequence[Rule] = ()) -> set[str]:
    return {f"{it.scenario_id} {it.rule}" for it in candidate.findings if it.rule not in but}
