"""What only measurements need: each piece of a turn's output, and the deadlines that it missed."""

from orchestrator.ledger.records import Arrival, Round, TurnRecord
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

_AUDIO_FATES = (d.PlayAudio, d.QueueAudio, d.DropAudio)
FATES = (*_AUDIO_FATES, d.PassText, d.QueueSpeech, d.Note, d.Ignore, d.RunTool)
"""What becomes of a piece of output. Its input's other decisions may be about other turns."""

_ARRIVES = {*FATES, d.AnswerTool}
_OUTPUT = {i.AudioChunk, i.TextChunk, i.Thinking, i.ToolCall, i.TurnComplete}
# The stage that was late, by the reason of a timer's decision.
_LATE_STAGES: dict[d.Reason, str] = {
    "late_reply": "first_output",
    "no_output": "first_output",
    "ignored_cue": "first_output",
    "no_turn_complete": "stream",
    "no_audio": "audio",
    "tool_timeout": "tool",
}


class Rounds:
    """Fills in each turn's `arrivals`, `rounds` and `late_stages`."""

    def __init__(self, turns: dict[int, TurnRecord]) -> None:
        self._turns = turns
        self._last_asked = 0, Round()
        self._last_completed: Round | None = None

    def follow(self, decision: d.Decision, cause: Event) -> None:
        turn = self._turns.get(decision.turn)
        if turn is None:
            repeats = type(cause) is i.TurnComplete and decision.reason == "repeated"
            if repeats and self._last_completed:
                self._last_completed.arrivals.append(_arrival(decision, cause))
        elif type(decision) is d.TurnOpened:
            self._opened(turn, cause)
        else:
            if stage := _late_stage(decision, cause, turn):
                turn.late_stages.add(stage)
            if type(cause) in _OUTPUT and type(decision) in _ARRIVES:
                self._arrived(turn, _arrival(decision, cause))
            if turn.rounds:
                self._advance(turn, turn.rounds[-1], decision)

    def _opened(self, turn: TurnRecord, cause: Event) -> None:
        continued = self._turns.get(turn.continues) if turn.origin == "straggler" else None
        if not turn.fixed:
            turn.rounds = (continued and continued.rounds[-1:]) or [Round()]
        if type(cause) is i.Timer and turn.user and turn.user.from_partial:
            turn.late_stages.add("transcript")

    def _arrived(self, turn: TurnRecord, arrival: Arrival) -> None:
        turn.arrivals.append(arrival)
        for so_far in turn.rounds[-1:]:
            so_far.arrivals.append(arrival)
            if so_far.answered_at is None:
                so_far.answered_at = arrival.t

    def _advance(self, turn: TurnRecord, so_far: Round, decision: d.Decision) -> None:
        if type(decision) is d.SendRequest:
            so_far.asked_at, so_far.answered_at = decision.t, None
            self._last_asked, self._last_completed = (turn.id, so_far), None
        elif type(decision) is d.TurnSettled:
            so_far.settled = decision.reason
            follower, waiting = self._last_asked
            if follower > turn.id and waiting.answered_at is None:
                waiting.asked_at = decision.t
        elif decision.reason == "turn_complete":
            self._last_completed = so_far
        elif type(decision) is d.AnswerTool or decision.reason == "in_progress":
            had_complete = bool(so_far.completes) or so_far.resumed_at is not None
            turn.rounds.append(Round(resumed_at=decision.t if had_complete else None))


def _arrival(decision: d.Decision, cause: Event) -> Arrival:
    size = getattr(decision, "bytes", 0)
    return Arrival(decision.t, type(cause), type(decision), decision.reason, size)


def _late_stage(decision: d.Decision, cause: Event, turn: TurnRecord) -> str | None:
    if type(cause) is i.Timer and decision.reason in _LATE_STAGES:
        return _LATE_STAGES[decision.reason] if turn.timings.cut is None else None
    if decision.reason == "speaker_stalled":
        return "speaker"
    return "service" if type(cause) is i.RequestFailed and cause.failure == "timeout" else None
