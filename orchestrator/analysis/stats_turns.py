"""What is measured of each turn. It reads stored events, and does without any that are absent."""

from collections.abc import Iterable

from msgspec import Struct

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

# The stage that was late, by the reason of a timer's decision.
_LATE_STAGES: dict[d.Reason, str] = {
    "last_partial": "transcript",
    "late_reply": "first_output",
    "no_output": "first_output",
    "ignored_cue": "first_output",
    "no_turn_complete": "stream",
    "no_audio": "audio",
    "tool_timeout": "tool",
}
_MODEL_OUTPUT = (i.TextChunk, i.Thinking, i.ToolCall)
_FATES = (d.PlayAudio, d.QueueAudio, d.DropAudio, d.PassText, d.Note, d.Ignore, d.RunTool)
_ANSWERS_SPEECH = ("user_turn", "speculation", "provider_started")


class TurnMeasures(Struct, frozen=True):
    """`latencies` has those of `LATENCIES` that the turn can tell, in microseconds."""

    turn: int
    outcome: Outcome | None
    admission: Admission | None
    latencies: dict[str, int]
    late_stages: list[str]
    input_tokens: int
    output_tokens: int


class Marks(Struct):
    """What a turn's record does not hold."""

    speech_end: int | None = None
    events: list[int] = []
    """When its first two pieces of output came."""
    first_audio: int | None = None
    cut: bool = False
    last_stale: int | None = None
    admission: Admission | None = None
    late_stages: set[str] = set()


def measure(turn: TurnRecord, marks: Marks) -> TurnMeasures:
    times = turn.timings
    first, second, *_ = *marks.events, None, None
    firsts = {
        "event": first,
        "chunk": times.first_chunk,
        "audio": first_known(marks.first_audio, times.first_played),
    }
    spans = {
        f"{origin}_to_first_{what}": (since, at)
        for origin, since in (("speech", marks.speech_end), ("request", times.sent))
        for what, at in firsts.items()
    }
    spans["first_to_second_event"] = first, second
    was_asked = first_known(times.sent, first) is not None
    if was_asked and turn.outcome in ("interrupted", "flushed") and turn.reason != "session_ended":
        spans["interrupt_to_last_stale_event"] = times.cut, marks.last_stale or times.cut
    latencies = {
        name: max(0, end - start)
        for name, (start, end) in spans.items()
        if start is not None and end is not None
    }
    late = sorted(marks.late_stages) or ["unknown"] * (turn.outcome == "timed_out")
    tokens = turn.input_tokens, turn.output_tokens
    return TurnMeasures(turn.id, turn.outcome, marks.admission, latencies, late, *tokens)


def measure_call(session: StoredSession) -> list[TurnMeasures]:
    ledger, meter = Ledger(session.start), Meter(session.start)
    for block in session.blocks():
        ledger.feed(block)
        meter.feed(block)
    return [measure(turn, meter.marks[turn.id]) for turn in ledger.turns.values()]


def first_known(*times: int | None) -> int | None:
    return next((at for at in times if at is not None), None)


class Meter:
    """Keeps each turn's `Marks`. Like a ledger, it can be fed as a call goes on."""

    def __init__(self, start: i.SessionStarted) -> None:
        self.marks: dict[int, Marks] = {}
        self._speech = _Speech(start.traits)
        self._output = (*_MODEL_OUTPUT, i.AudioChunk) if start.traits.speaks else _MODEL_OUTPUT
        self._cause: Event = start
        self._admissions: dict[int, Admission] = {}
        self._late_transcript = -1

    def feed(self, events: Iterable[Event]) -> None:
        for event in events:
            if not isinstance(event, d.Decision):
                self._cause = event
                self._speech.feed(event)
                if type(event) is i.Admitted:
                    self._admissions[event.service] = event.admission
            elif type(event) is d.TurnOpened:
                self._opened(event)
            elif marks := self.marks.get(event.turn):
                self._decided(event, marks)
            elif type(event) is d.FinalizeSpeech:
                self._speech.feed(event)
            elif event.reason == "last_partial" and type(self._cause) is i.Timer:
                self._late_transcript = event.cause

    def _opened(self, event: d.TurnOpened) -> None:
        marks = self.marks[event.turn] = Marks()
        if event.reason not in ("say", "notice"):
            marks.admission = self._admissions.get(0)
        if event.answers or event.reason in _ANSWERS_SPEECH:
            marks.speech_end = self._speech.take(event)
        if event.cause == self._late_transcript >= 0:
            marks.late_stages.add(_LATE_STAGES["last_partial"])

    def _decided(self, event: d.Decision, marks: Marks) -> None:
        cause = self._cause
        if isinstance(event, _FATES) and isinstance(cause, (*_MODEL_OUTPUT, i.AudioChunk)):
            self._output_came(event, marks)
        elif type(event) is d.TurnCut:
            marks.cut = True
        elif type(event) is d.SendRequest:
            marks.admission = self._admissions.get(event.service)
        if type(cause) is i.Timer and event.reason in _LATE_STAGES:
            if not marks.cut:
                marks.late_stages.add(_LATE_STAGES[event.reason])
        elif event.reason == "speaker_stalled":
            marks.late_stages.add("speaker")
        elif type(cause) is i.RequestFailed and cause.failure == "timeout":
            marks.late_stages.add("service")

    def _output_came(self, event: d.Decision, marks: Marks) -> None:
        if isinstance(event, d.DropAudio | d.Ignore):
            marks.last_stale = event.t if marks.cut else None
            return
        if marks.first_audio is None and isinstance(event, d.PlayAudio | d.QueueAudio):
            marks.first_audio = event.t
        if len(marks.events) < 2 and isinstance(self._cause, self._output):
            marks.events.append(event.t)


class _Speech:
    """When the user stopped, by the best sign that the call has."""

    def __init__(self, traits: i.Traits) -> None:
        self._by_loudness = traits.starts_replies
        self._detected: int | None = None
        self._loud: int | None = None
        self._transcribed: int | None = None
        self._taken: tuple[int, int | None] = (0, None)

    def feed(self, event: Event) -> None:
        if type(event) is i.MicAudio:
            if event.loud and self._by_loudness:
                self._loud = event.t
        elif type(event) is i.SpeechStarted:
            self._detected = None
        elif type(event) is i.SpeechEnded or type(event) is d.FinalizeSpeech:
            self._detected = event.t
        elif type(event) is i.UserText and event.final:
            self._transcribed = event.t
            if event.typed:
                self._detected = event.t

    def take(self, opened: d.TurnOpened) -> int | None:
        """A sign counts for one user turn, however many replies that gets."""
        at = first_known(self._detected, self._loud, self._transcribed)
        if at is None and opened.answers == self._taken[0] != 0:
            return self._taken[1]
        self._detected = self._loud = self._transcribed = None
        self._taken = opened.answers, at
        return at
