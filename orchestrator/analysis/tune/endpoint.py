"""What each `endpoint_ms` would have come to: talk-overs, against the wait for a reply.

A log labels its own pauses. The user either went on before the reply had got going, or had
finished. Each pause is then timed again with the core's rule, from the evidence that it had.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from statistics import median_low

from msgspec import Struct, field

from orchestrator.analysis.stats_skim import skim
from orchestrator.analysis.stats_waits import pauses, talked_over
from orchestrator.core.endpointing import LEAD_MS, REMEMBERED_PAUSES, fused, wait_ms
from orchestrator.core.machine import MS
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from turn_events.log.store import StoredSession

LONGEST_PAUSE_MS = 4000
"""A user who has had no reply for this long is asking whether anyone is there."""


class Point(Struct):
    """One value. `wait` is the total over the turns that were finished, in microseconds."""

    value: int
    talk_overs: int = 0
    wait: int = 0


class Tradeoff(Struct):
    """`turns` were finished and answered, and `pauses` came in the middle of one."""

    points: list[Point]
    calls: int = 0
    turns: int = 0
    pauses: int = 0
    marked: int = 0
    """Those of either kind that the ASR ended, whatever the value."""
    recorded: Counter[int] = field(default_factory=Counter)

    def rate(self, point: Point) -> float:
        """As in `stats`, it is a share of the replies, and each talk-over is one more reply."""
        return point.talk_overs / max(1, self.turns + point.talk_overs)

    def mean_wait(self, point: Point) -> int:
        return point.wait // max(1, self.turns)

    @property
    def has_effect(self) -> bool:
        return self.marked < self.turns + self.pauses

    def fit(self, rate: float) -> Point | None:
        """The shortest value that talks over no more than this share of replies."""
        fitting = (it for it in self.points if self.has_effect and self.rate(it) <= rate)
        return next(fitting, None)

    def is_lower_bound(self, point: Point) -> bool:
        """A pause that outlasted the start of its reply was logged as the end of a turn.

        Those are the very pauses that a longer wait than the recorded one would still talk over.
        """
        return self.has_effect and any(point.value > value for value in self.recorded)

    def recommended(self, rate: float) -> Point | None:
        fitted = self.fit(rate)
        return None if fitted is None or self.is_lower_bound(fitted) else fitted

    def add(self, part: "Tradeoff") -> None:
        self.calls += part.calls
        self.turns += part.turns
        self.pauses += part.pauses
        self.marked += part.marked
        self.recorded += part.recorded
        for point, more in zip(self.points, part.points, strict=True):
            point.talk_overs += more.talk_overs
            point.wait += more.wait


class _Pause(Struct, gc=False):
    """Times are microseconds from the user's last sound."""

    went_on: int | None
    ready: int
    """When the silence had been reported, and its words were in."""
    marked: bool
    finished: float | None
    longest_ms: int
    work: int
    """How long a reply takes, from its request to its first audio."""

    def reply_at(self, endpoint_ms: int, early: bool) -> int:
        wait = 0 if self.marked else wait_ms(endpoint_ms, self.finished, self.longest_ms) * MS
        asked = max(self.ready, wait - LEAD_MS * MS if early else wait)
        return max(wait, asked + self.work)


def tradeoff(session: StoredSession, values: Sequence[int]) -> Tradeoff:
    """One call's part. It has none unless the core ended its turns, with a voice detector."""
    result, start = Tradeoff(list(map(Point, values))), session.start
    if not values or start.traits.hears or start.host or start.estimated_times:
        return result
    early = bool(start.policy.get("speculate"))
    for pause in _labelled(skim(session)):
        result.calls = 1
        result.turns += pause.went_on is None
        result.pauses += pause.went_on is not None
        result.marked += pause.marked
        for point in result.points:
            reply_at = pause.reply_at(point.value, early)
            if pause.went_on is None:
                point.wait += reply_at
            else:
                point.talk_overs += reply_at < pause.went_on
    return result


def _labelled(ledger: Ledger) -> Iterator[_Pause]:
    works = {sound: _work(sound.reply) for sound in ledger.sounds.all if sound.reply}
    if not works or not ledger.sounds.has_detector:
        return
    usual_work = median_low(works.values())
    earlier_ms = deque[int](maxlen=REMEMBERED_PAUSES)
    for sound, went_on in pauses(ledger):
        ended = sound.ended or 0
        length = None if went_on is None else went_on - ended
        if sound.reply:
            length = length if talked_over(sound, went_on) else None
        elif length is None or length > LONGEST_PAUSE_MS * MS:
            continue  # Nothing tells whether they had finished.
        signs = sound.detected, sound.transcribed, sound.committed if sound.marked else None
        yield _Pause(
            length,
            max(ended, *(at or 0 for at in signs)) - ended,
            sound.marked,
            fused(sound.by_words, sound.by_sound),
            max(earlier_ms, default=0),
            works.get(sound, usual_work),
        )
        if length is not None:
            earlier_ms.append(length // MS)


def _work(reply: TurnRecord) -> int:
    times = reply.timings
    return (times.first_audio or times.first_played or 0) - (times.sent or times.opened)
