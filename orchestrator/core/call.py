"""The call as a whole: its connection, flushes, idleness and end."""

from collections.abc import Iterator
from functools import partial

from orchestrator.core import floor, recovery, tools, turns, wire
from orchestrator.core.state import MS, Deadline, State
from turn_events import inputs
from turn_events.decisions import CloseCall, Notify

# A loop that is always late must still reach its deadlines.
MAX_STALLS_IN_A_ROW = 3


def on_connected(state: State, _: inputs.Connected) -> None:
    state.connected = True
    state.lost = None
    state.active_at = state.now


def on_disconnected(state: State, lost: inputs.Disconnected) -> None:
    """Audio that has come still plays. A turn that had its turnComplete is not at fault."""
    state.connected = False
    state.lost = lost.failure
    told = len(state.decisions)
    for turn in state.turns:
        asked = turn.started_at is not None and turn.settled is None and not turn.fixed
        if asked and (turn.round.complete_at is None or turn.open_calls):
            turn.reply.request = 0
            recovery.give_up(state, turn, lost.failure, "disconnected")
            turns.settle(state, turn, "disconnected")
    while state.wire:
        wire.release(state, "disconnected")
    if not any(isinstance(decision, Notify) for decision in state.decisions[told:]):
        recovery.notify(state, 0, lost.failure, "disconnected")


def on_flush(state: State, _: inputs.Flush) -> None:
    turns.cut_all(state, "flush", "flushed")


def on_interrupt(state: State, _: inputs.Interrupt) -> None:
    turns.cut_all(state, "interrupt")


def on_fault(state: State, fault: inputs.Fault) -> None:
    if fault.part == "asr":
        recovery.notify(state, 0, "service", "request_failed")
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
        for turn in state.turns:
            if turn.unconfirmed:
                turns.cut(state, turn, "closing")


def on_ended(state: State, _: inputs.SessionEnded) -> None:
    """Nothing comes after this, so nothing is waited for."""
    state.closed = True
    state.closing_since = state.now
    floor.release(state)
    turns.cut_all(state, "session_ended")
    tools.abandon_all(state)
    while state.wire:
        wire.release(state, "session_ended")
    state.playback.clearing = False


def advance(state: State) -> None:
    closing = state.closing_since is not None and not state.closed
    if closing and all(turn.ended for turn in state.turns):
        state.closed = True
        state.decisions.append(CloseCall(reason="drained"))


def deadlines(state: State) -> Iterator[Deadline]:
    policy = state.policy
    if state.closed:
        return
    if state.closing_since is not None:
        yield state.closing_since + policy.hang_up_ms * MS, "closing", partial(_drop_line, state)
    elif policy.idle_ms and state.idle_prompts < policy.idle_prompts and _idle(state):
        yield state.active_at + policy.idle_ms * MS, "idle", partial(_prompt, state)


def _idle(state: State) -> bool:
    return state.connected and not (state.turns or state.floor.taken or state.floor.muted)


def _prompt(state: State) -> None:
    state.idle_prompts += 1
    state.active_at = state.now
    state.decisions.append(Notify("idle", reason="idle"))


def _drop_line(state: State) -> None:
    state.closed = True
    turns.cut_all(state, "deadline")
    state.decisions.append(CloseCall(reason="deadline"))
