"""The call as a whole: flushes, the user's controls, idleness and its end."""

from collections.abc import Iterator
from functools import partial

from orchestrator.core import actions, connection, floor, recovery, tool_answers, turns, wire
from orchestrator.core.state import MS, Deadline, State
from turn_events import inputs
from turn_events.decisions import CloseCall, Notify

# A loop that is always late must still reach its deadlines.
MAX_STALLS_IN_A_ROW = 3


def on_flush(state: State, _: inputs.Flush) -> None:
    turns.cut_all(state, "flush", "flushed")
    actions.withdraw(state, "flush")


def on_interrupt(state: State, _: inputs.Interrupt) -> None:
    turns.cut_all(state, "interrupt")
    actions.withdraw(state, "interrupt")


def on_user_control(state: State, control: inputs.UserControl) -> None:
    if control.control in ("report", "withdraw_consent"):
        return
    turns.cut_all(state, "user_control")
    actions.withdraw(state, "user_control")
    floor.release(state)
    if control.control == "person":
        state.decisions.append(Notify("person", route="person", reason="user_control"))
        return
    for name in list(state.calls):
        tool_answers.answer(state, name, "withdrawn", silent=True)
    if state.action is not None:
        state.action.silent = True
    state.outcome_untold = False
    if state.traits.can_reconnect and not state.lost:
        connection.reconnect(state, "user_control")


def on_fault(state: State, fault: inputs.Fault) -> None:
    if fault.failure is not None:
        recovery.notify(state, 0, fault.failure, "request_failed")
    if fault.part == "asr":  # It will not say when the speech ends.
        state.floor.speech_lost_at = state.now
        floor.on_speech_ended(state, inputs.SpeechEnded())
    elif fault.part == "speaker" and state.playback.turn is not None:
        turns.cut(state, state.playback.turn, "speaker_stalled", "failed")


def on_timer(state: State, _: inputs.Timer) -> None:
    state.stalls = 0


def on_stall(state: State, stall: inputs.Stall) -> None:
    state.stalls += 1
    if state.stalls <= MAX_STALLS_IN_A_ROW:
        state.grace_until = state.now + stall.late_us + state.policy.late_loop_grace_ms * MS


def on_hang_up(state: State, _: inputs.HangUp) -> None:
    if state.closing_since is None:
        state.closing_since = state.now
        floor.release(state)
        actions.withdraw(state, "closing")
        for turn in state.turns:
            if turn.speculative:
                turns.cut(state, turn, "closing")


def on_ended(state: State, _: inputs.SessionEnded) -> None:
    """Nothing comes after this, so nothing is waited for."""
    state.closed = True
    state.closing_since = state.now
    floor.release(state)
    turns.cut_all(state, "session_ended")
    actions.on_session_ended(state)
    for name in list(state.calls):
        tool_answers.answer(state, name, "session_ended", silent=True)
    state.leave_by = None
    while state.wire:
        wire.release(state, "session_ended")
    state.playback.clearing = False


def advance(state: State) -> None:
    """Close a call that is hanging up, once nothing is left to hear or to learn."""
    if (
        not state.closed
        and not actions.holds_replies(state)
        and all(turn.ended for turn in state.turns)
    ):
        state.closed = True
        state.decisions.append(CloseCall(reason="drained"))


def deadlines(state: State) -> Iterator[Deadline]:
    policy = state.policy
    if state.closed:
        return
    if state.closing_since is not None:
        yield state.closing_since + policy.hang_up_ms * MS, "closing", partial(_drop_line, state)
    elif policy.idle_ms and state.idle_prompts < policy.idle_prompts and _could_talk(state):
        yield state.active_at + policy.idle_ms * MS, "idle", partial(_prompt, state)


def _could_talk(state: State) -> bool:
    return state.connected and not state.floor.muted and is_idle(state)


def is_idle(state: State) -> bool:
    return not (state.turns or state.calls or state.floor.taken or actions.holds_replies(state))


def _prompt(state: State) -> None:
    state.idle_prompts += 1
    state.active_at = state.now
    state.decisions.append(Notify("idle", reason="idle"))


def _drop_line(state: State) -> None:
    state.closed = True
    turns.cut_all(state, "deadline")
    state.decisions.append(CloseCall(reason="deadline"))
