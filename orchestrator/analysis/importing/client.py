"""What the recorded client did with its speaker, as far as its traffic shows.

The speaker of an import is ideal, and so is often ahead of the real one. The traffic is therefore
read through once beforehand, to learn where each reply was really stopped.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.runtime.ports import KeepHeard
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Input

Happening = tuple[int, Input | KeepHeard, bytes]
"""Its time, what happened, and any samples."""

# A client truncates this soon after it stops playing, and a server answers speech this soon.
PROMPTLY_US = 2_500_000


class _Stop(Struct):
    t: int
    heard_bytes: int


class RecordedClient:
    def __init__(self, happenings: Iterable[Happening]) -> None:
        self._truncated: dict[int, _Stop] = {}
        """By request, in bytes of its own audio."""
        self._answered_at_once: set[int] = set()
        """When speech ended that the server answered without waiting for its words."""
        self._stops: dict[int, _Stop] = {}
        """By turn, in bytes of all its audio."""
        self._turn_of: dict[int, int] = {}
        self._bytes = Counter[int]()
        """Of each turn that has audio, and has been neither cut nor played out."""
        self._read_ahead(happenings)

    def _read_ahead(self, happenings: Iterable[Happening]) -> None:
        spoke_until = None
        for t, event, _ in happenings:
            if isinstance(event, KeepHeard):
                self._truncated.setdefault(event.request, _Stop(t, event.bytes))
            elif isinstance(event, i.SpeechEnded):
                spoke_until = t
            elif isinstance(event, i.ReplyStarted) and spoke_until is not None:
                if t - spoke_until <= PROMPTLY_US:
                    self._answered_at_once.add(spoke_until)
                spoke_until = None
            elif isinstance(event, i.SpeechStarted | i.Cue | i.ToolResult) or _has_words(event):
                spoke_until = None

    def observe(self, event: Input, decisions: list[d.Decision]) -> None:
        for decision in decisions:
            turn = decision.turn
            if isinstance(decision, d.TurnCut | d.TurnEnded):
                self._bytes.pop(turn, None)
            elif isinstance(decision, d.PlayAudio | d.QueueAudio):
                request = getattr(event, "request", 0)
                if stop := self._truncated.pop(request, None):
                    self._turn_of[request] = turn
                    heard = self._bytes[turn] + stop.heard_bytes
                    self._stops.setdefault(turn, _Stop(stop.t, heard))
                self._bytes[turn] += decision.bytes

    def inputs(self, t: int, event: Input | KeepHeard) -> Iterator[Input]:
        """What a happening means for the call."""
        if isinstance(event, KeepHeard):
            if self._turn_of.get(event.request) in self._bytes:
                yield i.Interrupt()
            return
        # Otherwise the core would wait for the words, and take them for a further turn.
        if isinstance(event, i.SpeechEnded) and t in self._answered_at_once and self._bytes:
            yield i.Interrupt()
        yield event

    def reports(self, now: int, ideal: i.Played) -> Iterator[Input]:
        """What the client's speaker would have reported, in place of the ideal one's report."""
        stop = self._stops.get(ideal.turn)
        if stop is None:
            yield ideal
            return
        is_due = stop.t - now <= PROMPTLY_US
        has_stopped = ideal.bytes >= stop.heard_bytes or (ideal.cleared and is_due)
        yield replace(ideal, bytes=stop.heard_bytes) if has_stopped else ideal
        if has_stopped and not (is_due or ideal.cleared):  # It truncates only much later.
            yield i.Interrupt()


def _has_words(event: Input) -> bool:
    return isinstance(event, i.UserText) and event.final and event.verdict == "words"
