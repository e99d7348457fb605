"""Each turn as stages in time, with the measures that `stats` gives. Times are microseconds."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from orchestrator.analysis.stats_turns import Marks, Meter, TurnMeasures, first_known, measure
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

STALE_WAIT = 30_000_000
"""How long a cut turn is kept after its end, since its last stale output is one of its measures."""

Attributes = dict[str, str | int | float | bool]


class Stage(Struct):
    name: str
    start: int
    end: int
    attributes: Attributes = {}
    moments: dict[str, int] = {}
    failed: bool = False


class TurnTrace(Struct, frozen=True):
    id: str
    whole: Stage
    stages: list[Stage]
    measures: TurnMeasures


class TurnTracer:
    """Gives each turn once it is over, and then forgets it."""

    def __init__(self, start: i.SessionStarted, *, words: bool) -> None:
        self.ledger = Ledger(start)
        self._meter = Meter(start)
        self.words = words
        self._answered: dict[int, dict[str, int]] = {}
        self._speech: dict[int, Stage] = {}
        """By user turn."""
        self._speech_began: int | None = None
        self._due: int | None = None

    def feed(self, events: Sequence[Event]) -> list[TurnTrace]:
        self.ledger.feed(events)
        self._meter.feed(events)
        for event in events:
            if handler := _HANDLERS.get(type(event)):
                handler(self, event)
        if self._due is None or self.ledger.duration < self._due:
            return []
        self.ledger.faults.clear()
        over = {
            turn: at for turn in self.ledger.turns.values() if (at := _over_at(turn)) is not None
        }
        self._due = min((at for at in over.values() if at > self.ledger.duration), default=None)
        return [self._take(turn) for turn, at in over.items() if at <= self.ledger.duration]

    def rest(self) -> list[TurnTrace]:
        return [self._take(turn) for turn in list(self.ledger.turns.values())]

    def _user_spoke(self, event: i.SpeechStarted | i.UserText) -> None:
        if self._speech_began is None and not getattr(event, "typed", False):
            self._speech_began = event.t

    def _set_aside(self, event: d.SetAside) -> None:
        self._speech_began = None

    def _joined(self, event: d.UserJoined) -> None:
        began, self._speech_began = self._speech_began, None
        if event.user_turn in self._speech:
            self._speech[event.user_turn].end = event.t
        elif began is not None:
            self._speech[event.user_turn] = Stage("asr", began, event.t)

    def _tool_answered(self, event: d.AnswerTool) -> None:
        if event.turn in self.ledger.turns:
            self._answered.setdefault(event.turn, {})[event.call] = event.t
            self._look_again(event)

    def _look_again(self, event: Event) -> None:
        self._due = event.t

    def _take(self, turn: TurnRecord) -> TurnTrace:
        del self.ledger.turns[turn.id]
        marks = self._meter.marks.pop(turn.id)
        measures = measure(turn, marks)
        end = self.ledger.duration if turn.timings.ended is None else turn.timings.ended
        stages = [
            *self._hearing(turn),
            *self._generating(turn, marks, end),
            *self._speaking(turn, end),
            *self._tools(turn),
        ]
        moments = _moments(turn, marks)
        times = [turn.timings.opened, end, *moments.values()]
        times += (at for stage in stages for at in (stage.start, stage.end))
        attributes = _summary(turn, measures) | self._said(detail=turn.detail)
        failed = turn.outcome in ("failed", "timed_out")
        whole = Stage("turn", min(times), max(times), attributes, moments, failed)
        return TurnTrace(f"{self.ledger.start.session}-{turn.id}", whole, stages, measures)

    def _hearing(self, turn: TurnRecord) -> Iterator[Stage]:
        if speech := self._speech.get(turn.answers):
            yield Stage("asr", speech.start, speech.end, self._said(transcript=turn.prompt))
        waiting = [other.answers for other in self.ledger.turns.values() if other.answers]
        oldest = min([turn.answers, *waiting])
        self._speech = {number: it for number, it in self._speech.items() if number >= oldest}

    def _generating(self, turn: TurnRecord, marks: Marks, end: int) -> Iterator[Stage]:
        times = turn.timings
        if (start := first_known(times.sent, *marks.events)) is None:
            return
        speaks = self.ledger.start.traits.speaks
        outputs = (
            times.generation_complete or times.turn_complete,
            times.last_audio if speaks else None,
        )
        done = max(filter(None, outputs), default=None)
        counts: Attributes = {
            "gen_ai.usage.input_tokens": turn.input_tokens,
            "gen_ai.usage.output_tokens": turn.output_tokens,
            "voice.retries": turn.retries,
        }
        attributes = {key: count for key, count in counts.items() if count}
        attributes |= self._said(prompt=turn.prompt, text=turn.text)
        yield Stage("llm", start, max(start, first_known(done, times.cut) or end), attributes)

    def _speaking(self, turn: TurnRecord, end: int) -> Iterator[Stage]:
        times = turn.timings
        by_tts = turn.chunks or (turn.received_bytes and not self.ledger.start.traits.speaks)
        if by_tts and turn.voiced:
            start = first_known(times.first_chunk, times.first_text) or times.opened
            received: Attributes = {"voice.audio.received_ms": turn.audio_received_ms}
            yield Stage("tts", start, max(start, times.last_audio or end), received)
        if times.first_played is not None:
            played: Attributes = {"voice.audio.played_ms": turn.audio_played_ms}
            played |= self._said(heard_text=turn.heard_text)
            yield Stage("playback", times.first_played, max(times.first_played, end), played)

    def _tools(self, turn: TurnRecord) -> Iterator[Stage]:
        answered = self._answered.pop(turn.id, {})
        for tool in turn.tools:
            end = answered.get(tool.call.call, self.ledger.duration)
            attributes: Attributes = {"gen_ai.tool.name": tool.call.name}
            attributes |= self._said(arguments=tool.call.arguments, result=tool.result)
            yield Stage("tool", tool.call.t, end, attributes, failed=tool.failed)

    def _said(self, **texts: str) -> Attributes:
        """The one way by which words reach a span."""
        return {f"voice.{name}": text for name, text in texts.items() if text and self.words}


def _over_at(turn: TurnRecord) -> int | None:
    times = turn.timings
    if times.ended is None or times.settled is None or not all(it.answer for it in turn.tools):
        return None
    return times.ended + (0 if times.cut is None else STALE_WAIT)


def _moments(turn: TurnRecord, marks: Marks) -> dict[str, int]:
    """The points between which `stats` measures."""
    times = turn.timings
    moments = {
        "speech_end": marks.speech_end,
        "request": times.sent,
        **dict(zip(("first_event", "second_event"), marks.events, strict=False)),
        "first_chunk": times.first_chunk,
        "first_audio": first_known(marks.first_audio, times.first_played),
        "interrupt": times.cut,
        "last_stale_event": marks.last_stale,
    }
    return {name: at for name, at in moments.items() if at is not None}


def _summary(turn: TurnRecord, measures: TurnMeasures) -> Attributes:
    attributes: Attributes = {
        "voice.turn.origin": turn.origin,
        "voice.turn.outcome": turn.outcome or "open",
        "voice.audio.dropped_ms": turn.audio_dropped_ms,
    }
    if turn.reason:
        attributes["voice.turn.reason"] = turn.reason
    latencies = measures.latencies.items()
    return attributes | {f"voice.latency.{name}_ms": value / 1000 for name, value in latencies}


_HANDLERS: dict[type[Event], Callable[[TurnTracer, Any], None]] = {
    i.SpeechStarted: TurnTracer._user_spoke,
    i.UserText: TurnTracer._user_spoke,
    d.SetAside: TurnTracer._set_aside,
    d.UserJoined: TurnTracer._joined,
    d.AnswerTool: TurnTracer._tool_answered,
    d.TurnSettled: TurnTracer._look_again,
    d.TurnEnded: TurnTracer._look_again,
}
