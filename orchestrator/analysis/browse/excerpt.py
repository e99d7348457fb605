"""The part of a call that a selection covers, without the words or the sound of any other turn.

A turn is its reply and the speech that it answers. Turns overlap in time, and one input can concern
two of them, so whatever cannot be tied to a selected turn is left out or masked.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from orchestrator.analysis.browse.listing import Entry, Listing
from orchestrator.analysis.browse.selection import span
from orchestrator.analysis.browse.timeline import speech
from orchestrator.analysis.heard_audio import Clip, clips
from orchestrator.ledger.records import TurnRecord
from turn_events import inputs as i
from turn_events import masked
from turn_events.base import Event

Interval = tuple[int, int]

LEAD_US = 500_000
"""Speech begins a little before a voice detector reports it."""

_OF_THE_CALL = (i.Flush, i.Fault, i.Disconnected, i.Changed)
_OF_A_REPLY = (
    *(i.TextChunk, i.SpeechChunk, i.ContextAdded, i.RequestFailed),
    *(i.ToolCall, i.ToolResult),
)


class Excerpt:
    """Made from a listing that has been read. `start` and `end` are the time that it covers."""

    def __init__(self, listing: Listing) -> None:
        self._listing, self._selection = listing, listing.selection
        self._ledger = ledger = listing.ledger
        self.turns = {turn.id: turn for turn in self._selection.turns_of(ledger)}
        self._own_words = "\n".join(f"{turn.prompt}\n{turn.speech}" for turn in self.turns.values())
        self._questions: list[tuple[Interval, str]] = []
        self._spans = self._microphone = [(0, ledger.duration)]
        if self._selection.turns:
            self._narrow_to_turns()
        until = self._selection.until
        end = max((last for _, last in self._spans), default=ledger.duration)
        self.end = end if until is None else min(end, until)
        first = min((first for first, _ in self._spans), default=0)
        self.start = min(max(self._selection.since, first), self.end)

    # Words

    def entries(self) -> Iterator[tuple[Entry, list[int | None]]]:
        """Each of the listing's entries, and the entries that its causes are in."""
        listing = self._listing
        for entry in listing.entries:
            places = listing.causes_of(entry)
            causes = tuple(
                (role, self._shown(cause, 0 if at is None else listing.entries[at].turn))
                for (role, cause), at in zip(entry.causes, places, strict=True)
            )
            yield replace(entry, event=self._shown(entry.event, entry.turn), causes=causes), places

    def speech(self) -> Iterator[tuple[int, int, str]]:
        stretches = speech(self._ledger, self.start, self.end)
        if not self._selection.turns:
            yield from stretches
            return
        # A late transcript lands on the wrong stretch, so the words come from the turns instead.
        unsaid = dict(self._questions)
        for start, end, _ in stretches:
            if _holds(self._microphone, start):
                asked = next((it for it in unsaid if _holds([it], start)), None)
                yield start, end, unsaid.pop(asked) if asked else ""

    def faults(self) -> list[i.Fault | i.Disconnected]:
        faults = (it for it in self._ledger.faults if self.start <= it.t <= self.end)
        return [fault for fault in faults if _holds(self._spans, fault.t)]

    def _shown(self, event: Event, turn: int) -> Event:
        in_time = not self._selection.turns and self.start <= event.t <= self.end
        return event if in_time or self._is_own(event, turn) else masked(event)

    def _is_own(self, event: Event, turn: int) -> bool:
        if isinstance(event, i.UserText | i.Cue):
            return event.text.strip() in self._own_words
        if type(event) is i.Say:
            return "".join(event.chunks) in self._own_words
        if isinstance(event, _OF_THE_CALL):
            return _holds(self._spans, event.t) and self.start <= event.t
        return isinstance(event, _OF_A_REPLY) and turn in self.turns

    # Sound

    def clips(self) -> Iterator[Clip]:
        for clip in clips(self._listing.session):
            if clip.channel == "bot" and clip.turn not in self.turns:
                continue
            for start, end in self._microphone if clip.channel == "user" else [(0, self.end)]:
                first = max(clip.at, max(start, self.start) * clip.rate // 1_000_000)
                last = min(clip.end, min(end, self.end) * clip.rate // 1_000_000)
                if first < last:
                    pcm = clip.pcm[2 * (first - clip.at) : 2 * (last - clip.at)]
                    yield replace(clip, at=first, pcm=pcm)

    def _narrow_to_turns(self) -> None:
        ledger, chosen = self._ledger, self.turns.values()
        others = [turn for turn in ledger.turns.values() if turn.id not in self.turns]
        # Where the microphone's sound so far has been dealt with: answered, or played on over.
        marks = sorted(
            {0, *(turn.timings.opened for turn in ledger.turns.values() if _answers_speech(turn))}
            | {resumed for turn in chosen for _, resumed in turn.pauses}
        )
        echoes = [played for turn in others if (played := _playing(turn))]
        foreign = [
            (_last_before(marks, turn.timings.opened), turn.timings.opened)
            for turn in filter(_answers_speech, others)
        ]
        self._questions = [
            (self._question(turn, marks, echoes), turn.prompt)
            for turn in filter(_answers_speech, chosen)
        ]
        questions = [interval for interval, _ in self._questions]
        spans = [span(turn, ledger.duration) for turn in chosen]
        self._spans = _joined(spans + questions)
        self._microphone = _joined(_without(spans, foreign + echoes) + questions)

    def _question(self, turn: TurnRecord, marks: list[int], echoes: list[Interval]) -> Interval:
        """When the speech that a turn answers was spoken."""
        end = turn.timings.opened
        began = min(end, turn.user.began) if turn.user and turn.user.began is not None else end
        floor = _last_before(marks, began)
        floor = max([floor, *(last for _, last in echoes if last <= began)])
        starts = [start for start, _, _ in speech(self._ledger, floor, began) if start >= floor]
        first = min(starts, default=began)
        over_echo = any(start < first < last for start, last in echoes)
        return first if over_echo else max(floor, first - LEAD_US), end


def _answers_speech(turn: TurnRecord) -> bool:
    return turn.user is not None and not turn.typed


def _playing(turn: TurnRecord) -> Interval | None:
    first, last = turn.timings.first_played, turn.timings.last_played
    return None if first is None or last is None else (first, last)


def _last_before(times: list[int], t: int) -> int:
    return times[max(0, bisect_left(times, t) - 1)]


def _holds(intervals: list[Interval], t: int) -> bool:
    """The intervals are in order and apart."""
    at = bisect_right(intervals, t, key=lambda interval: interval[0])
    return at > 0 and t <= intervals[at - 1][1]


def _joined(intervals: Iterable[Interval]) -> list[Interval]:
    joined: list[Interval] = []
    for start, end in sorted(intervals):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _without(intervals: list[Interval], holes: Iterable[Interval]) -> list[Interval]:
    for first, last in _joined(holes):
        parts = ([(start, min(end, first)), (max(start, last), end)] for start, end in intervals)
        intervals = [(start, end) for pair in parts for start, end in pair if start < end]
    return intervals
