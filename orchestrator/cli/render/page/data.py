"""What the page's script is given. Times are microseconds, and all text is printable."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import asdict

from orchestrator.analysis.browse.excerpt import Excerpt
from orchestrator.analysis.browse.latency import Latency, latencies
from orchestrator.analysis.browse.listing import Entry, Listing
from orchestrator.analysis.browse.selection import span
from orchestrator.analysis.browse.timeline import MARKS, lanes
from orchestrator.cli.output import printable
from orchestrator.cli.render.details import about, cause_rows, searched_words, state_of
from orchestrator.cli.render.events import describe_entry
from orchestrator.cli.render.faults import TOOL_STYLES, FaultLine, fault_lines, tool_name
from orchestrator.cli.render.screen import millis
from orchestrator.cli.render.stats import WAIT_PARTS
from orchestrator.cli.render.turns import (
    Row,
    origin,
    outcome_style,
    totals,
    turn_rows,
    unreadable_warning,
)
from orchestrator.ledger.records import TurnRecord
from orchestrator.ledger.tool_outcomes import ToolOutcome, is_tool_failure, outcome_of
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event


def page_data(listing: Listing, excerpt: Excerpt, warning: str) -> dict[str, Any]:
    ledger, waited = listing.ledger, latencies(listing.ledger)
    states: dict[tuple[Row, ...], int] = {}
    turns = excerpt.turns.values()
    facts = [origin(ledger.start), totals(ledger)]
    if len(turns) < len(ledger.turns):
        facts.append(f"this page has {len(turns):,} of the turns")
    return {
        "title": printable(f"Session {ledger.start.session}"),
        "facts": printable(" · ".join(facts)),
        "warning": " · ".join(filter(None, (unreadable_warning(ledger), warning))),
        "start": excerpt.start,
        "end": excerpt.end,
        "marks": MARKS,
        "faults": [_fault(listing, it) for it in fault_lines(excerpt.faults(), turns)],
        "turns": [_turn(listing, turn, waited[turn.id]) for turn in turns],
        "speech": [(*times, printable(text)) for *times, text in excerpt.speech()],
        "findings": [
            asdict(it) | {"entry": entry, "message": printable(it.message)}
            for entry, it in listing.findings()
        ],
        "entries": [_entry(listing, excerpt, *each, states) for each in excerpt.entries()],
        "states": list(states),
    }


def _turn(listing: Listing, turn: TurnRecord, latency: Latency) -> dict[str, Any]:
    ledger = listing.ledger
    start, end = span(turn, ledger.duration)
    tools = [outcome_of(tool) for tool in turn.tools]
    failed = [f"{tool_name(it)} failed" for it in tools if it.verdict == "failed"]
    outcome, *rows = turn_rows(ledger.start, turn)
    return {
        "id": turn.id,
        "start": start,
        "end": end,
        "latency": latency.whole,
        "label": printable(turn.heard_text or turn.text or turn.prompt),
        "outcome": failed[0] if failed else (turn.outcome or "open").replace("_", " "),
        "style": "red" if failed else outcome_style(turn),
        "lanes": lanes(ledger.start, turn, ledger.duration),
        "tools": [_tool(listing, it) for it in tools],
        "cutEntry": _entry_at(
            listing, turn.timings.cut, lambda it: type(it) is d.TurnCut and it.turn == turn.id
        ),
        "rows": _printable(
            [outcome, ("latency", _describe_latency(latency, bool(tools)), ""), *rows]
        ),
    }


def _describe_latency(latency: Latency, has_tools: bool) -> str:
    whole = millis(latency.whole)
    if not latency.parts:
        return f"{whole} from its request" + ("" if latency.answered else ", with nothing to play")
    names = WAIT_PARTS | ({"llm": "LLM and tools"} if has_tools else {})
    longest_first = sorted(latency.parts.items(), key=lambda part: -part[1])
    parts = ", ".join(f"{names[name]} {millis(t)}" for name, t in longest_first if t >= 1000)
    return f"{whole} from the user's last sound" + (f": {parts}" if parts else "")


def _tool(listing: Listing, tool: ToolOutcome) -> dict[str, Any]:
    failed = tool.verdict == "failed"
    failure = _entry_at(listing, tool.end, is_tool_failure) if failed else None
    call = _entry_at(listing, tool.call.t, lambda it: it.seq == tool.call.seq)
    return {
        "label": f"{tool_name(tool)} failed" if failed else tool_name(tool),
        "start": tool.start,
        "end": listing.ledger.duration if tool.end is None else tool.end,
        "style": TOOL_STYLES[tool.verdict] or "blue",
        "entry": call if failure is None else failure,
    }


def _fault(listing: Listing, fault: FaultLine) -> dict[str, Any]:
    def tells(event: Event) -> bool:
        return is_tool_failure(event) if fault.turn else isinstance(event, i.Fault | i.Disconnected)

    entry = _entry_at(listing, fault.t, tells)
    return asdict(fault) | {"text": printable(fault.text), "entry": entry}


def _entry_at(listing: Listing, t: int | None, wanted: Callable[[Event], bool]) -> int | None:
    """The first such entry at a time, unless the selection leaves it out."""
    entries = listing.entries
    first = len(entries) if t is None else bisect_left(entries, t, key=lambda it: it.event.t)
    for index in range(first, len(entries)):
        if entries[index].event.t != t:
            break
        if wanted(entries[index].event):
            return index
    return None


def _entry(
    listing: Listing,
    excerpt: Excerpt,
    entry: Entry,
    links: list[int | None],
    states: dict[tuple[Row, ...], int],
) -> tuple[Any, ...]:
    text, style = describe_entry(entry, listing.ledger.start.sample_rate, listing.whole)
    causes = list(zip(links, cause_rows(entry), strict=True))
    state = states.setdefault(_printable(state_of(listing, entry)), len(states))
    place = entry.event.seq, entry.event.t, entry.turn, entry.is_decision
    return *place, text, style, searched_words(excerpt.turns, entry), about(entry), causes, state


def _printable(rows: Iterable[Row]) -> tuple[Row, ...]:
    return tuple((label, printable(text), style) for label, text, style in rows)
