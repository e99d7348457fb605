"""The gate's verdict and comparison, for a terminal."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from orchestrator.cli.render.screen import Screen, Style, aligned, counted, fit
from orchestrator.gates.regression.comparison import Change, Compared, Comparison, Figures, Row
from orchestrator.gates.regression.formats import Deployment
from orchestrator.gates.regression.rules import Candidate, Finding, Verdict

MAX_ROWS = 200
NAME_CELLS = 36

_STYLES: dict[str, Style] = {"FAIL": "red", "REVIEW": "yellow", "PASS": "green"}
# Each table's columns: a title, a key of `Figures` and a format.
_TABLES = {
    "First chunk, ms": [
        ("runs", "results", ".0f"),
        ("p50", "firstChunkP50Ms", ".0f"),
        ("p95", "firstChunkP95Ms", ".0f"),
        ("worst", "firstChunkWorstMs", ".0f"),
    ],
    "Whole reply, ms": [
        ("p50", "completedP50Ms", ".0f"),
        ("p95", "completedP95Ms", ".0f"),
        ("worst", "completedWorstMs", ".0f"),
    ],
    "Errors and tokens": [
        ("errors", "errorRate", ".0%"),
        ("format", "formatErrorRate", ".0%"),
        ("retries", "retries", ".0f"),
        ("late", "lateDropped", ".0f"),
        ("in", "meanInputTokens", ".0f"),
        ("out", "meanOutputTokens", ".0f"),
    ],
}
_FIELDS = dict(zip(Figures.__struct_encode_fields__, Figures.__struct_fields__, strict=True))


def print_verdict(verdict: Verdict) -> None:
    screen = Screen()
    for candidate in verdict.candidates:
        _print_candidate(screen, candidate)
        screen.line()
    passed = sum(candidate.passed for candidate in verdict.candidates)
    word = "PASS" if verdict.passed else "FAIL"
    candidates = counted(sum(bool(it.name) for it in verdict.candidates), "candidate")
    scenarios = counted(len(verdict.scenarios), "scenario")
    screen.write(f"{word}: {passed} of {candidates} passed on {scenarios}", _STYLES[word])


def _print_candidate(screen: Screen, candidate: Candidate) -> None:
    word = "PASS" if candidate.passed else "FAIL"
    counts = counted(len(candidate.results), "result"), counted(len(candidate.findings), "finding")
    name = candidate.name or "(no candidate)"
    title = f"{name}: {', '.join(counts)}"
    screen.write(title, "bold", margin=f"{word} ", margin_style=_STYLES[word])
    if candidate.deployment:
        screen.write(_identity(candidate.deployment), "dim", margin="  ")
    groups: dict[tuple[str, str, str], list[Finding]] = {}
    for it in candidate.findings:
        groups.setdefault((it.severity, it.scenario_id, it.rule), []).append(it)
    shown = sorted(groups.items(), key=lambda group: group[0][0])[:MAX_ROWS]
    rule_cells = max((len(rule) for (_, _, rule), _ in shown), default=0)
    for (severity, scenario, rule), findings in shown:
        margin = f"  {severity:<6} {rule:<{rule_cells}}  "
        screen.write(scenario or "-", margin=margin, margin_style=_STYLES[severity])
        screen.write(_details(findings), "dim", margin=" " * 9)
    print_rest(screen, len(groups))


def print_rest(screen: Screen, count: int) -> None:
    """After a list of `count` entries that was cut at `MAX_ROWS`."""
    if count > MAX_ROWS:
        screen.write(f"and {count - MAX_ROWS:,} more; --json has them all", margin="  ")


def _identity(it: Deployment) -> str:
    revisions = f"prompt {it.prompt_revision}, adapter {it.adapter_revision}"
    return f"{it.provider}/{it.model_reference}, {revisions}, policy {it.policy_revision}"


def _details(findings: list[Finding]) -> str:
    details = list(dict.fromkeys(it.detail for it in findings))
    text = "; ".join([fit(it, 300) for it in details[:3]] + ["…"] * (len(details) > 3))
    times = f" ({len(findings):,} in all)" if len(findings) > len(details[:3]) else ""
    session = findings[0].session[:8]
    return f"{text}{times}{session and f' session={session}'}"


def print_comparison(comparison: Comparison) -> None:
    screen = Screen()
    for title, columns in _TABLES.items():
        rows = [
            [label, *(_cell(row, key, form) for _, key, form in columns)]
            for label, row in _labelled(comparison.compared)
        ]
        if any(cell != "-" for row in rows for cell in row[1:] if cell):
            print_table(screen, [[title, *(name for name, _, _ in columns)], *rows])
    for change in comparison.changes:
        _print_change(screen, change)
    if comparison.failed:
        names = ", ".join(name or "(no candidate)" for name in comparison.failed)
        screen.line()
        screen.write(f"Not compared, as they failed: {names}", "red")


def _labelled(compared: Sequence[Compared]) -> list[tuple[str, Row | None]]:
    """Candidates side by side: overall, and then under each scenario."""
    rows: list[tuple[str, Row | None]] = [(it.candidate, it.overall) for it in compared]
    scenarios = list(compared[0].scenarios) if compared else []
    for scenario in scenarios[:MAX_ROWS]:
        if len(compared) == 1:
            rows.append((f"  {scenario}", compared[0].scenarios[scenario]))
        else:
            rows.append((f"  {scenario}", None))
            rows += ((f"    {it.candidate}", it.scenarios[scenario]) for it in compared)
    if len(scenarios) > MAX_ROWS:
        rows.append(("  --json has the rest", None))
    return rows


def _cell(row: Row | None, key: str, form: str) -> str:
    if row is None:
        return ""
    value, change = getattr(row.figures, _FIELDS[key]), row.change.get(key)
    if value is None:
        return "-"
    return f"{value:{form}}" + (f" ({change:+z{form}})" if change else "")


def print_table(screen: Screen, rows: list[list[str]]) -> None:
    labels = [fit(row[0], NAME_CELLS) for row in rows]
    room = max(map(cell_len, labels))
    figures = aligned([row[1:] for row in rows], ">" * (len(rows[0]) - 1), "  ")
    screen.line()
    for number, (label, cells) in enumerate(zip(labels, figures, strict=True)):
        line = f"{set_cell_size(label, room)}  {cells}"
        screen.line(screen.paint(line, "" if number else "bold"))


def _print_change(screen: Screen, change: Change) -> None:
    screen.heading(f"{change.candidate}, against the baseline's {change.baseline}")
    lines: list[tuple[str, list[str], Style]] = [
        ("revised", change.revised, "dim"),
        ("new", change.new_findings, "red"),
        ("fixed", change.fixed_findings, "green"),
    ]
    for word, entries, style in lines:
        for entry in entries[:MAX_ROWS]:
            screen.write(entry, margin=f"  {word:<8}", margin_style=style)
    if not change.new_findings and not change.fixed_findings:
        screen.write("The findings are the same.", margin="  ")
