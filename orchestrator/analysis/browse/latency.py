"""How long the listener waited for each turn."""

from msgspec import Struct

from orchestrator.analysis.stats_waits import PARTS, waits
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord


class Latency(Struct, frozen=True):
    """Microseconds. A spoken turn has the `parts` of its wait, as in `stats`."""

    whole: int
    parts: dict[str, int] = {}
    answered: bool = True


def latencies(ledger: Ledger) -> dict[int, Latency]:
    """By turn. The ledger must be one that measures."""
    found = {turn.id: _from_request(turn, ledger.duration) for turn in ledger.turns.values()}
    for wait in waits(ledger):
        found[wait.turn] = Latency(sum(wait.parts), dict(zip(PARTS, wait.parts, strict=True)))
    return found


def _from_request(turn: TurnRecord, now: int) -> Latency:
    """Until its first output or, if it had none, for as long as that was awaited."""
    times = turn.timings
    asked = times.opened if times.sent is None else times.sent
    output = times.first_audio if turn.voiced else times.first_text
    end = next(at for at in (output, times.cut, times.ended, now) if at is not None)
    return Latency(max(0, end - asked), answered=output is not None)
