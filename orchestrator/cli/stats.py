"""`stats`: latencies, outcomes and tokens over a log's calls."""

from typing import Annotated

import typer

from orchestrator.analysis.stats import Share, Spread, Stats, gather
from orchestrator.cli.common import AsJson, Source, print_json
from orchestrator.cli.render.screen import Screen, counted
from turn_events.reader import open_session, open_sessions
from turn_events.store import LogError


def stats(
    source: Source,
    session: Annotated[
        str | None,
        typer.Option("--session", metavar="ID", help="The start of a session's id. [default: all]"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Latency percentiles, outcomes, missed deadlines and tokens."""
    found = gather([open_session(source, session)] if session else open_sessions(source))
    if not found.calls:
        raise LogError(f"{source}: holds no sessions")
    if as_json:
        print_json(found)
    else:
        _print_stats(found)


def _print_stats(found: Stats) -> None:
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
