"""Reads a probe's evidence out of its recorded events. Pure."""

from collections.abc import Iterable, Sequence
from statistics import median_high

from orchestrator.gates.readiness import Conduct, Error, Evidence, Sample
from orchestrator.text.boundaries import is_speakable
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event, Failure

BURST_MS = 25
"""Text that comes this soon after the first piece is not a second piece."""
BURST_GAP_MS = 4
"""Pieces that are this close on average were ready at once, however long they take to send."""

ERRORS: dict[Failure, Error] = {
    "connection": "unreachable",
    "auth": "refused",
    "timeout": "first_event_timeout",
}
_OUTPUT = (i.Thinking, i.TextChunk, i.ToolCall, i.Miscorrelated)


def read_sample(
    session: str, events: Sequence[Event], foreign: Iterable[str] = (), answer: range | None = None
) -> Sample:
    """`foreign` holds other requests' nonces. Only the pieces of text in `answer` are timed."""
    sent = next((event.t for event in events if isinstance(event, d.SendRequest)), 0)
    output = [(event.t - sent) / 1000 for event in events if isinstance(event, _OUTPUT)]
    pieces = [event for event in events if isinstance(event, i.TextChunk)]
    said = "".join(piece.text for piece in pieces).lower()
    times = [
        (piece.t - sent) / 1000
        for number, piece in enumerate(pieces)
        if is_speakable(piece.text) and (answer is None or number in answer)
    ]
    stray = any(isinstance(event, i.Miscorrelated) for event in events)
    error, detail = _error(events, spoke=bool(times))
    return Sample(
        session=session,
        correlated=not stray and not any(nonce in said for nonce in foreign),
        error=error,
        detail=detail,
        pieces=len(times),
        first_event_ms=output[0] if output else None,
        first_text_ms=times[0] if times else None,
        second_text_ms=_second_piece(times),
    )


def _second_piece(times: list[float]) -> float | None:
    span = times[-1] - times[0] if times else 0
    if not span or span < BURST_GAP_MS * (len(times) - 1):
        return None
    return next((at for at in times if at - times[0] >= BURST_MS), None)


def _error(events: Sequence[Event], spoke: bool) -> tuple[Error | None, str]:
    for event in events:
        if isinstance(event, i.RequestFailed | i.Disconnected):
            return ERRORS.get(event.failure, "failed"), event.detail
        if isinstance(event, d.TurnEnded) and event.outcome == "timed_out":
            return "stalled" if spoke else "first_event_timeout", ""
        if isinstance(event, d.TurnEnded) and event.outcome == "failed":
            return "failed", event.reason
    return None if spoke else "no_text", ""


def weigh(samples: Sequence[Sample], conducts: Sequence[Conduct], correlated: bool) -> Evidence:
    """`correlated` is false if a request that is not among the samples got foreign output."""
    reachable = any(sample.first_event_ms is not None for sample in samples)
    worst = next((sample for sample in samples if sample.error), samples[0])
    stops = [conduct.stopped for conduct in conducts if conduct.stopped is not None]
    return Evidence(
        reachable=reachable,
        correlated=reachable and correlated and all(sample.correlated for sample in samples),
        observed_incremental=all(sample.second_text_ms is not None for sample in samples),
        error=worst.error,
        detail=worst.detail,
        pieces=min(sample.pieces for sample in samples),
        first_event_ms=_median(sample.first_event_ms for sample in samples),
        first_text_ms=_median(sample.first_text_ms for sample in samples),
        second_text_ms=_median(sample.second_text_ms for sample in samples),
        status_text=any(conduct.status_text for conduct in conducts),
        rewrote=any(conduct.rewrote for conduct in conducts),
        stopped_on_cancel=all(stops) if stops else None,
        samples=tuple(samples),
    )


def _median(times: Iterable[float | None]) -> float | None:
    known = [at for at in times if at is not None]
    return median_high(known) if known else None
