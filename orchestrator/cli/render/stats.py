"""The latencies, outcomes and tokens of many calls, for a terminal."""

from orchestrator.analysis.stats import Share, Spread, Stats
from orchestrator.cli.render.screen import Screen, counted


def print_stats(found: Stats) -> None:
    screen = Screen()
    screen.write(f"{counted(found.calls, 'call')}, {counted(found.turns, 'turn')}", "bold")
    screen.heading("Latency, ms")
    rows = [_latency_row(name, spread) for name, spread in found.latency_ms.items()]
    screen.table(("", "turns", "p50", "p95", "p99", "max"), rows, "<>>>>>")
    if found.untimed_calls:
        untimed = counted(found.untimed_calls, "call")
        screen.write(f"This leaves out {untimed} whose times are estimates.", margin="  ")
    _print_shares(screen, "Outcomes", found.outcomes)
    if found.admissions:
        _print_shares(screen, "Admissions", found.admissions)
    _print_shares(screen, "Missed deadlines", found.missed_deadlines)
    screen.heading("Tokens")
    tokens = f"{found.input_tokens:,} in, {found.output_tokens:,} out"
    screen.write(tokens if found.input_tokens + found.output_tokens else "not counted", margin="  ")


def _latency_row(name: str, spread: Spread) -> tuple[str, ...]:
    label = name.replace("_", " ").replace("speech", "end of speech")
    figures = (spread.p50, spread.p95, spread.p99, spread.max)
    return label, f"{spread.count:,}", *("-" if ms is None else f"{ms:.0f}" for ms in figures)


def _print_shares(screen: Screen, title: str, shares: dict[str, Share]) -> None:
    screen.heading(title)
    if not shares:
        screen.write("none", margin="  ")
        return
    rows = [(name, f"{it.turns:,}", f"{it.share:.1%}") for name, it in shares.items()]
    screen.table(("", "turns", "share"), rows, "<>>")
