"""Enforces the readiness gate: which LLM may be asked, and whether its answer may be spoken."""

from orchestrator.core import recovery, turns
from orchestrator.core.state import State, Turn
from turn_events.decisions import Notify
from turn_events.inputs import Admitted


def on_admitted(state: State, verdict: Admitted) -> None:
    state.admissions[verdict.service] = verdict.admission


def services(state: State, turn: Turn) -> list[int]:
    """The LLMs that may answer a turn, in order. One that needs no gate always may."""
    slow_will_do = not turn.voiced or state.policy.waiting_mode
    allowed = ("VOICE_READY", "TEXT_ONLY") if slow_will_do else ("VOICE_READY",)
    return [n for n in range(state.llms) if state.admissions.get(n, "VOICE_READY") in allowed]


def admit(state: State, turn: Turn) -> bool:
    """Choose who answers a turn that is about to be sent. False if the turn has failed instead."""
    if not services(state, turn) and "TEXT_ONLY" in state.admissions.values():
        if turn.speculative:  # Text cannot be held back as sound can.
            turns.cut(state, turn, "superseded")
            return False
        turn.voiced = turn.uses_tts = False
        if not state.told_of_text:
            state.told_of_text = True
            state.decisions.append(Notify("text", turn=turn.id, reason="not_admitted"))
    allowed = services(state, turn)
    if not allowed:
        recovery.give_up(state, turn, "service", "not_admitted")
        turns.settle(state, turn, "not_admitted")
        return False
    turn.reply.service = allowed[0]
    if state.admissions.get(allowed[0]) == "TEXT_ONLY":
        turn.purpose = "action"  # Its answer comes all at once, so it gets the longest deadline.
        if turn.voiced and not turn.speculative:
            turn.told_to_wait = True
            state.decisions.append(Notify("waiting", turn=turn.id, reason="not_admitted"))
    return True
