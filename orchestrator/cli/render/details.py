"""What the viewer and the page say about the entry under the cursor."""

from collections.abc import Iterator, Mapping

from orchestrator.analysis.browse.listing import Entry, Listing
from orchestrator.analysis.browse.why import meaning
from orchestrator.cli.output import printable
from orchestrator.cli.render.events import VALUE_CHARS, describe, style_of
from orchestrator.cli.render.turns import Row
from orchestrator.cli.render.why import state_rows
from orchestrator.ledger.records import TurnRecord
from turn_events.inputs import Cue, UserText


def about(entry: Entry) -> str:
    """Its reason in plain words. A run's is that of its fate."""
    return meaning(entry.run.first.events[-1] if entry.run else entry.event)


def searched_words(turns: Mapping[int, TurnRecord], entry: Entry) -> str:
    """What a search finds besides the line: long words whole, and a reply where it opens."""
    if isinstance(entry.event, UserText | Cue) and len(entry.event.text) > VALUE_CHARS:
        return printable(entry.event.text)
    turn = turns.get(entry.turn) if entry.opens_turn else None
    return printable(turn.text) if turn else ""


def cause_rows(entry: Entry) -> Iterator[Row]:
    for role, cause in entry.causes:
        text = f"{describe(cause, with_turn=False)}, which {role} {entry.event.seq}"
        yield str(cause.seq), text, style_of(cause)


def state_of(listing: Listing, entry: Entry) -> list[Row]:
    if entry.state is None:
        return [("unknown", listing.core.problem or "", "yellow")]
    return [(label, text, "") for label, text in state_rows(entry.state)]
