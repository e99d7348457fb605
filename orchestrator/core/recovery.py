"""What the user is told of a failure that no retry has mended, and how the call goes on."""

from orchestrator.core.machine import Machine
from orchestrator.core.turns import Turn
from turn_events.base import Failure, Notice, Route
from turn_events.decisions import Notify, Reason
from turn_events.inputs import Fault

_RETRY_NOTICES: dict[Failure, Notice] = {
    "timeout": "timeout",
    "malformed": "rephrase",
    "vetoed": "refused",
}


class Recovery(Machine):
    text_only: bool = False
    """A failure took the route `text`, so the TTS speaks no later turn."""

    @property
    def has_tts(self) -> bool:
        return self.state.start.voices > 0 and not self.text_only

    @property
    def can_speak(self) -> bool:
        return self.has_tts or self.state.traits.speaks

    def on_fault(self, fault: Fault) -> None:
        state = self.state
        if fault.failure is not None:
            self.notify(0, fault.failure, "request_failed")
        if fault.part == "asr":
            state.floor.on_asr_failed()
        elif fault.part == "speaker" and state.playback.turn is not None:
            state.turns.cut(state.playback.turn, "speaker_stalled", "failed")

    def give_up(self, turn: Turn, failure: Failure, reason: Reason) -> None:
        """Fix a turn's outcome, and tell the user unless the turn was not owed to them."""
        if turn.abandoned:
            return
        self.state.turns.give_up(turn, "timed_out" if failure == "timeout" else "failed")
        if turn.notice is None and not turn.speculative:
            self.notify(turn.id, failure, reason)

    def notify(self, turn: int, failure: Failure, reason: Reason) -> None:
        route: Route = getattr(self.state.policy, f"on_{failure}")
        notice = _RETRY_NOTICES.get(failure, "trouble") if route == "retry" else route
        if outcome := self.state.debt.untold:  # "Please try again" would have it done twice.
            if route == "retry":
                notice = outcome
            else:
                self.state.decide(Notify(outcome, turn=turn, reason=reason))
        self.state.debt.cancel()
        self.state.call.note_activity()
        self.text_only |= route == "text"
        self.state.decide(Notify(notice, failure, route, turn=turn, reason=reason))
