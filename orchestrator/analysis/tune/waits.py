"""How long each turn of a call needed each wait to be, where output has no ids.

Every wait is judged alone, from the recorded times. Running the whole call again under another
value would not do: after the first change, the provider's recorded replies answer the wrong cues.
"""

from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event
from turn_events.log.store import StoredSession

_AUDIO = (d.PlayAudio, d.QueueAudio, d.DropAudio)
_OUTPUT = (i.AudioChunk, i.TextChunk, i.Thinking, i.ToolCall, i.TurnComplete)

Stake = tuple[int, int]
"""A length of wait, and the audio that depends on it. Both are microseconds."""


class Wait(Struct, frozen=True):
    """One turn's evidence about one setting."""

    setting: str
    needs: list[Stake]
    """Missed by a shorter wait."""
    slack: int | None
    """Once nothing more comes, a wait this long delays nothing. None: it never ran out."""
    clips: list[Stake] = []
    """Thrown away by a wait this long, or longer."""


class _Chunk(Struct, gc=False):
    t: int
    length: int
    complete_at: int | None


class _Round(Struct):
    """What came after a request or a tool's result, the stragglers of later turns included."""

    turn: int
    asked_at: int | None = None
    answered_at: int | None = None
    resumed_at: int | None = None
    completes: list[int] = []
    chunks: list[_Chunk] = []
    settled: d.Reason | None = None


def waits(session: StoredSession) -> Iterator[Wait]:
    ledger, rounds = Ledger(session.start), _Rounds(session.start)
    for block in session.blocks():
        ledger.feed(block)
        rounds.feed(block)
    for each in rounds.all:
        if turn := ledger.turns.get(each.turn):
            yield from _waits_of(each, _over_at(turn))


class _Rounds:
    def __init__(self, start: i.SessionStarted) -> None:
        self.all: list[_Round] = []
        self._of_turn: dict[int, _Round] = {}
        self._rate = start.sample_rate
        self._cause: Event = start
        self._last_asked: _Round | None = None
        self._last_completed: _Round | None = None

    def feed(self, events: list[Event]) -> None:
        for event in events:
            if not isinstance(event, d.Decision):
                self._cause = event
            elif type(event) is d.TurnOpened:
                self._opened(event)
            elif found := self._of_turn.get(event.turn):
                self._decided(event, found)
            elif self._is_repeat(event) and self._last_completed:
                self._last_completed.completes.append(event.t)

    def _opened(self, event: d.TurnOpened) -> None:
        if event.reason == "straggler" and (continued := self._of_turn.get(event.continues)):
            continued.turn = event.turn
            self._of_turn[event.turn] = continued
        elif event.reason not in ("say", "notice"):
            self._begin(_Round(event.turn))

    def _begin(self, new: _Round) -> None:
        self._of_turn[new.turn] = new
        self.all.append(new)

    def _is_repeat(self, event: d.Decision) -> bool:
        return type(self._cause) is i.TurnComplete and event.reason == "repeated"

    def _decided(self, event: d.Decision, so_far: _Round) -> None:
        if type(event) is d.SendRequest:
            so_far.asked_at, so_far.answered_at = event.t, None
            self._last_asked, self._last_completed = so_far, None
        elif type(event) is d.TurnSettled:
            self._settled(event, so_far)
        elif isinstance(event, (*_AUDIO, d.PassText, d.Ignore, d.Note, d.RunTool, d.AnswerTool)):
            self._received(event, so_far)

    def _settled(self, event: d.TurnSettled, so_far: _Round) -> None:
        so_far.settled = event.reason
        follower = self._last_asked
        if follower and follower.answered_at is None and event.turn < follower.turn:
            follower.asked_at = event.t  # Its deadlines start when it owns the wire.

    def _received(self, event: d.Decision, so_far: _Round) -> None:
        if so_far.answered_at is None and isinstance(self._cause, _OUTPUT):
            so_far.answered_at = event.t
        if isinstance(event, _AUDIO):
            complete_at = so_far.completes[-1] if so_far.completes else None
            so_far.chunks.append(_Chunk(event.t, event.bytes * 500_000 // self._rate, complete_at))
        elif event.reason == "turn_complete":
            so_far.completes.append(event.t)
            self._last_completed = so_far
        elif type(event) is d.AnswerTool or event.reason == "in_progress":
            had_complete = bool(so_far.completes) or so_far.resumed_at is not None
            self._begin(_Round(event.turn, resumed_at=event.t if had_complete else None))


def _over_at(turn: TurnRecord) -> int:
    """When nothing but a wait stood in the next turn's way."""
    return turn.timings.cut or turn.timings.last_played or 0


def _waits_of(so_far: _Round, over_at: int) -> Iterator[Wait]:
    over_at = max([over_at, *so_far.completes[-1:]])
    yield _quiet(so_far, over_at)
    yield _silent(so_far, over_at)
    yield _reply(so_far)
    yield _guard(so_far, over_at)


def _quiet(so_far: _Round, over_at: int) -> Wait:
    """After turnComplete, one gap that is too long loses all the audio behind it."""
    needs, longest = [], 0
    for before, chunk in pairwise(so_far.chunks):
        if chunk.complete_at is not None:
            longest = max(longest, chunk.t - before.t)
            needs.append((longest, chunk.length))
    ran_out = so_far.settled == "quiet" and so_far.chunks
    return Wait("quiet_ms", needs, max(0, over_at - so_far.chunks[-1].t) if ran_out else None)


def _silent(so_far: _Round, over_at: int) -> Wait:
    if so_far.chunks:
        first = so_far.chunks[0]
        since = so_far.resumed_at if first.complete_at is None else first.complete_at
        return Wait("silent_ms", [] if since is None else [(first.t - since, _all(so_far))], None)
    since = so_far.completes[-1] if so_far.completes else so_far.resumed_at
    if since is None or so_far.settled != "no_audio":
        return Wait("silent_ms", [], None)
    return Wait("silent_ms", [], max(0, over_at - since))


def _reply(so_far: _Round) -> Wait:
    """As if the cue had been flushed as soon as it was sent."""
    if so_far.asked_at is not None and so_far.answered_at is not None:
        return Wait("reply_ms", [(so_far.answered_at - so_far.asked_at, _all(so_far))], None)
    ignored = so_far.asked_at is not None and so_far.settled in ("ignored_cue", "no_output")
    return Wait("reply_ms", [], 0 if ignored else None)


def _guard(so_far: _Round, over_at: int) -> Wait:
    """As if the turn had been flushed, and had itself followed a flushed turn's turnComplete."""
    chunks, asked_at = so_far.chunks, so_far.asked_at
    needs = [(again - first, 0) for first, again in pairwise(so_far.completes)]
    if chunks and chunks[0].complete_at is None:
        needs += [(it.t - it.complete_at, it.length) for it in chunks if it.complete_at is not None]
    clips = [] if asked_at is None else [(it.t - asked_at, it.length) for it in chunks]
    slack = over_at - so_far.completes[-1] if so_far.completes and so_far.settled else None
    return Wait("guard_ms", needs, slack, clips)


def _all(so_far: _Round) -> int:
    return sum(chunk.length for chunk in so_far.chunks)
