"""What the page's script is given. Times are microseconds, and all text is printable."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import asdict

from orchestrator.analysis.browse.listing import Entry, Listing
from orchestrator.analysis.browse.selection import span
from orchestrator.analysis.browse.timeline import MARKS, lanes, speech
from orchestrator.cli.output import printable
from orchestrator.cli.render.details import about, cause_rows, searched_words, state_of
from orchestrator.cli.render.events import describe_entry
from orchestrator.cli.render.turns import Row, origin, outcome_style, totals, turn_rows
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord


def page_data(listing: Listing, warning: str) -> dict[str, Any]:
    ledger, (start, end) = listing.ledger, listing.extent()
    states: dict[tuple[Row, ...], int] = {}
    return {
        "title": printable(f"Session {ledger.start.session}"),
        "facts": printable(f"{origin(ledger.start)} · {totals(ledger)}"),
        "warning": warning,
        "start": start,
        "end": end,
        "marks": MARKS,
        "turns": [_turn(ledger, turn) for turn in listing.turns()],
        "speech": [(*times, printable(text)) for *times, text in speech(ledger, start, end)],
        "findings": [
            asdict(it) | {"entry": entry, "message": printable(it.message)}
            for entry, it in listing.findings()
        ],
        "entries": [_entry(listing, entry, states) for entry in listing.entries],
        "states": list(states),
    }


def _turn(ledger: Ledger, turn: TurnRecord) -> dict[str, Any]:
    start, end = span(turn, ledger.duration)
    return {
        "id": turn.id,
        "start": start,
        "end": end,
        "label": printable(turn.heard_text or turn.text or turn.prompt),
        "outcome": turn.outcome or "open",
        "style": outcome_style(turn),
        "lanes": lanes(ledger.start, turn, ledger.duration),
        "rows": _printable(turn_rows(ledger.start, turn)),
    }


def _entry(listing: Listing, entry: Entry, states: dict[tuple[Row, ...], int]) -> tuple[Any, ...]:
    text, style = describe_entry(entry, listing.ledger.start.sample_rate, listing.whole)
    causes = list(zip(listing.causes_of(entry), cause_rows(entry), strict=True))
    state = states.setdefault(_printable(state_of(listing, entry)), len(states))
    place = entry.event.seq, entry.event.t, entry.turn, entry.is_decision
    return *place, text, style, searched_words(listing, entry), about(entry), causes, state


def _printable(rows: Iterable[Row]) -> tuple[Row, ...]:
    return tuple((label, printable(text), style) for label, text, style in rows)
