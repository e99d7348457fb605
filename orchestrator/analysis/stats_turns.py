"""What is measured of each turn. It does without any events that the log lacks."""

from msgspec import Struct

from orchestrator.analysis.stats_skim import skim
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Admission, Outcome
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
    """Each turn's measures, in order. Raises `LogError` if the call cannot be read.

    Each has the `turn`, its `outcome`, `admission`, `latencies` in microseconds, `late_stages`,
    `input_tokens` and `output_tokens`.
    """
    return measure_turns(skim(session))


def measure_turns(ledger: Ledger) -> list[TurnMeasures]:
    return [measure(turn, moments(turn, ledger.start.traits)) for turn in ledger.turns.values()]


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
