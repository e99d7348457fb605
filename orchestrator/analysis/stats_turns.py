"""What is measured of each turn. It does without any events that the log lacks."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from msgspec import Struct

from orchestrator.analysis.summary import events_of
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Admission, Event, Outcome
from turn_events.log.store import StoredSession

LATENCIES = (
    "speech_to_first_event",
    "speech_to_first_chunk",
    "speech_to_first_audio",
    "request_to_first_event",
    "request_to_first_chunk",
    "request_to_first_audio",
    "first_to_second_event",
    "interrupt_to_last_stale_event",
)

_REFUSALS = (d.DropAudio, d.Ignore)


class TurnMeasures(Struct, frozen=True):
    """`latencies` has those of `LATENCIES` that the turn can tell, in microseconds."""

    turn: int
    outcome: Outcome | None
    admission: Admission | None
    latencies: dict[str, int]
    late_stages: list[str]
    input_tokens: int
    output_tokens: int


def measure_call(session: StoredSession) -> list[TurnMeasures]:
    """Each turn's measures, in order. Raises `LogError` if the call cannot be read."""
    return measure_with_start(session)[1]


def measure_with_start(session: StoredSession) -> tuple[i.SessionStarted, list[TurnMeasures]]:
    """It reads the call once, since a store needs another query to give the start alone."""
    events = events_of(session)
    first = list(islice(events, 1))
    start = first[0] if first and type(first[0]) is i.SessionStarted else session.start
    ledger = Ledger(start, measure=True)
    ledger.feed(_without_routine(chain(first, events)))
    return start, [measure(turn, moments(turn, start.traits)) for turn in ledger.turns.values()]


def _without_routine(events: Iterable[Event]) -> Iterator[Event]:
    """Most of a call is quiet frames, positions and the middle of replies. No `moments` lie there.

    Such an input is still given to the ledger if it has a decision that is.
    """
    chunk, position, frame = i.AudioChunk, i.Played, i.MicAudio
    played, queued = d.PlayAudio, d.QueueAudio
    taken = dict[int, int]()
    held: Event | None = None
    event: Any
    for event in events:
        kind = type(event)
        if kind is chunk or kind is position or (kind is frame and not event.loud):
            held = event
            continue
        if held is not None:
            if (kind is played or kind is queued) and type(held) is chunk:
                if (count := taken.get(event.turn, 0)) == 2:  # Only a turn's first two are timed.
                    continue
                taken[event.turn] = count + 1
            if isinstance(event, d.Decision):
                yield held
            held = None
        yield event


def moments(turn: TurnRecord, traits: i.Traits) -> dict[str, int]:
    """The points that a turn's latencies run between, where it has them."""
    times = turn.timings
    output = [it for it in turn.arrivals if it.kind is not i.TurnComplete]
    taken = [it for it in output if it.fate not in (*_REFUSALS, d.AnswerTool)]
    events = (it.t for it in taken if traits.speaks or it.kind is not i.AudioChunk)
    refused = [it.t for it in output if it.fate in _REFUSALS]
    stale = [at for at in refused if times.cut is not None and at >= times.cut]
    points = {
        "speech_end": turn.speech_end,
        "request": times.sent,
        "first_event": next(events, None),
        "second_event": next(events, None),
        "first_chunk": times.first_chunk,
        "first_audio": next((it.t for it in taken if it.kind is i.AudioChunk), times.first_played),
        "interrupt": times.cut,
        "last_stale_event": max(stale, default=None),
    }
    return {name: at for name, at in points.items() if at is not None}


def measure(turn: TurnRecord, at: dict[str, int]) -> TurnMeasures:
    """`at` is the turn's `moments`."""
    spans = {
        f"{origin}_to_first_{what}": (since, f"first_{what}")
        for origin, since in (("speech", "speech_end"), ("request", "request"))
        for what in ("event", "chunk", "audio")
    }
    spans["first_to_second_event"] = "first_event", "second_event"
    was_asked = "request" in at or "first_event" in at
    if was_asked and turn.outcome in ("interrupted", "flushed") and turn.reason != "session_ended":
        last = "last_stale_event" if "last_stale_event" in at else "interrupt"
        spans["interrupt_to_last_stale_event"] = "interrupt", last
    latencies = {
        name: max(0, at[end] - at[start])
        for name, (start, end) in spans.items()
        if start in at and end in at
    }
    late = sorted(turn.late_stages) or ["unknown"] * (turn.outcome == "timed_out")
    tokens = turn.input_tokens, turn.output_tokens
    return TurnMeasures(turn.id, turn.outcome, turn.admission, latencies, late, *tokens)
