"""The waits, latencies, outcomes and tokens of many calls, for a terminal."""

from orchestrator.analysis.stats import Share, Spread, Stats
from orchestrator.cli.render.screen import Screen, counted

WAIT_PARTS = {
    "detector": "voice detector",
    "transcript": "final transcript",
    "end_of_turn": "end-of-turn wait",
    "llm": "LLM",
    "tts": "TTS",
    "playback": "held before playing",
}
_WAIT_ROWS = {"whole": "whole wait"} | {name: f"- {said}" for name, said in WAIT_PARTS.items()}


def print_stats(found: Stats) -> None:
    screen = Screen()
    screen.write(f"{counted(found.calls, 'call')}, {counted(found.turns, 'turn')}", "bold")
    if found.wait_ms["whole"].count:
        _print_waits(screen, found)
    if found.early_requests:
        screen.heading("Early requests")
        wasted = found.wasted_requests
        sent = f"{found.early_requests:,} sent, {wasted.turns:,} wasted ({wasted.share:.1%})"
        screen.write(sent, margin="  ")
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


def _print_waits(screen: Screen, found: Stats) -> None:
    screen.heading("Wait from the user's last sound to the reply, ms")
    rows = [
        (_WAIT_ROWS[name], *(f"{ms:.0f}" for ms in (it.mean, it.p50, it.p95, it.p99, it.max)))
        for name, it in found.wait_ms.items()
    ]
    screen.table(("", "mean", "p50", "p95", "p99", "max"), rows, "<>>>>>")
    screen.heading("Talk-overs")
    overs, turns = found.talk_overs, counted(found.wait_ms["whole"].count, "spoken turn")
    screen.write(f"{overs.turns:,} in {turns} ({overs.share:.1%})", margin="  ")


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
