"""What each value of a wait would have missed and cost, over many calls."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from msgspec import Struct, field

from orchestrator.analysis.tune.endpoint import Point, Tradeoff, tradeoff
from orchestrator.analysis.tune.waits import Stake, Wait, waits
from orchestrator.core.policy import Policy
from turn_events.log.store import StoredSession

Values = Mapping[str, Sequence[int]]
"""The milliseconds to try for each setting, in rising order."""

ENDPOINT = "endpoint_ms"
DEFAULT_VALUES: Values = {
    ENDPOINT: range(200, 3001, 100),
    "quiet_ms": range(100, 6001, 100),
    "silent_ms": range(100, 15_001, 100),
    "reply_ms": range(100, 10_001, 100),
    "guard_ms": range(50, 1001, 50),
}


class Cost(Struct):
    """What one value comes to. Audio and delay are totals, in microseconds."""

    value: int
    missed_turns: int = 0
    missed_audio: int = 0
    delayed_turns: int = 0
    delay: int = 0


class Curve(Struct):
    """One setting. Its evidence is the `turns` in which something came during the wait."""

    costs: list[Cost]
    turns: int = 0
    calls: int = 0
    longest: int = 0
    recorded: Counter[int] = field(default_factory=Counter)
    """How many calls were made under each value."""

    @property
    def best(self) -> Cost | None:
        """The shortest wait among those that miss least, if it would have served some turn."""
        best = min(self.costs, key=lambda cost: (cost.missed_audio, cost.missed_turns, cost.value))
        return best if best.missed_turns < self.turns else None


class Sweep(Struct):
    """`curves` are the waits for output. `skipped` calls have ids, or times that are estimates."""

    curves: dict[str, Curve]
    endpoint: Tradeoff
    calls: int = 0
    skipped: int = 0


def sweep(session: StoredSession, values: Values) -> Sweep:
    """One call's part, for `combine`."""
    result = combine((), values)
    result.endpoint = tradeoff(session, values.get(ENDPOINT, ()))
    if result.endpoint.calls:
        result.endpoint.recorded = _recorded(session, ENDPOINT)
    if session.start.traits.has_ids or session.start.estimated_times:
        result.skipped = 1
        return result
    result.calls = 1
    for wait in waits(session):
        if curve := result.curves.get(wait.setting):
            _count(wait, curve)
    for setting, curve in result.curves.items():
        curve.calls = min(1, curve.turns)
        curve.recorded = _recorded(session, setting)
    return result


def _recorded(session: StoredSession, setting: str) -> Counter[int]:
    value = session.start.policy.get(setting, getattr(Policy(), setting))
    return Counter([value] if isinstance(value, int) else [])


def combine(parts: Iterable[Sweep], values: Values) -> Sweep:
    """The sum of sweeps over the same values."""
    curves = {name: Curve(list(map(Cost, values[name]))) for name in values if name != ENDPOINT}
    total = Sweep(curves, Tradeoff(list(map(Point, values.get(ENDPOINT, ())))))
    for part in parts:
        total.endpoint.add(part.endpoint)
        total.calls += part.calls
        total.skipped += part.skipped
        for setting, curve in part.curves.items():
            _add(total.curves[setting], curve)
    return total


def _add(total: Curve, part: Curve) -> None:
    total.turns += part.turns
    total.calls += part.calls
    total.longest = max(total.longest, part.longest)
    total.recorded += part.recorded
    for cost, more in zip(total.costs, part.costs, strict=True):
        cost.missed_turns += more.missed_turns
        cost.missed_audio += more.missed_audio
        cost.delayed_turns += more.delayed_turns
        cost.delay += more.delay


class _Stakes:
    def __init__(self, stakes: list[Stake]) -> None:
        ordered = sorted(stakes)
        self.waits = [wait for wait, _ in ordered]
        self.audio = [0, *accumulate(audio for _, audio in ordered)]


def _count(wait: Wait, curve: Curve) -> None:
    if not wait.needs and not wait.clips and wait.slack is None:
        return
    needs, clips = _Stakes(wait.needs), _Stakes(wait.clips)
    if needs.waits:
        curve.turns += 1
        curve.longest = max(curve.longest, needs.waits[-1])
    for cost in curve.costs:
        length = cost.value * 1000
        met, clipped = bisect_right(needs.waits, length), bisect_right(clips.waits, length)
        too_short = met < len(needs.waits)
        if too_short or clipped:
            cost.missed_turns += 1
            cost.missed_audio += needs.audio[-1] - needs.audio[met] + clips.audio[clipped]
        if not too_short and wait.slack is not None and length > wait.slack:
            cost.delayed_turns += 1
            cost.delay += length - wait.slack
