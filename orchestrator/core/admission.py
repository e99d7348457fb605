"""Enforces the readiness gate: which LLM may be asked, and whether its answer may be spoken."""

from orchestrator.core.machine import Machine
from orchestrator.core.turns import Turn
from turn_events.base import Admission
from turn_events.decisions import Notify
from turn_events.inputs import Admitted


class Admissions(Machine):
    verdicts: dict[int, Admission] = {}
    """By service. An LLM that needs no gate has none."""
    told_of_text: bool = False

    def on_admitted(self, verdict: Admitted) -> None:
        self.verdicts[verdict.service] = verdict.admission

    def is_slow(self, service: int) -> bool:
        return self.verdicts.get(service) == "TEXT_ONLY"

    def services(self, turn: Turn) -> list[int]:
        """The LLMs that may answer a turn, in order."""
        slow_will_do = not turn.voiced or self.state.policy.waiting_mode
        allowed = ("VOICE_READY", "TEXT_ONLY") if slow_will_do else ("VOICE_READY",)
        llms = range(self.state.start.llms)
        return [llm for llm in llms if self.verdicts.get(llm, "VOICE_READY") in allowed]

    def choose(self, turn: Turn) -> int | None:
        """The service that answers a turn. With none, the turn has been cut or has failed."""
        state = self.state
        if not self.verdicts:
            return 0
        if not self.services(turn) and "TEXT_ONLY" in self.verdicts.values():
            if turn.speculative:  # Text cannot be held back as sound can.
                state.turns.cut(turn, "superseded")
                return None
            state.turns.keep_to_text(turn)
            if not self.told_of_text:
                self.told_of_text = True
                state.decide(Notify("text", turn=turn.id, reason="not_admitted"))
        if allowed := self.services(turn):
            return allowed[0]
        state.recovery.give_up(turn, "service", "not_admitted")
        state.turns.settle(turn, "not_admitted")
        return None
