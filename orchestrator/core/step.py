"""The fold. It does no I/O, reads no clock, draws no random number and reads no words."""

from collections.abc import Callable, Iterator
from typing import Any

from orchestrator.core import (
    actions,
    admission,
    call,
    connection,
    floor,
    output,
    playback,
    replies,
    schedule,
    shortcuts,
    speech,
    tool_answers,
    tool_calls,
    turns,
    wire,
)
from orchestrator.core.state import NEVER, Deadline, State
from turn_events import inputs
from turn_events.base import Input
from turn_events.decisions import Decision


def _just_recorded(state: State, event: Input) -> bool:
    return True


HANDLERS: dict[type[Input], Callable[[State, Any], bool | None]] = {
    inputs.SessionStarted: _just_recorded,
    inputs.SessionEnded: call.on_ended,
    inputs.Timer: call.on_timer,
    inputs.Stall: call.on_stall,
    inputs.Fault: call.on_fault,
    inputs.Cue: schedule.on_cue,
    inputs.Say: schedule.on_say,
    inputs.Flush: call.on_flush,
    inputs.Interrupt: call.on_interrupt,
    inputs.HangUp: call.on_hang_up,
    inputs.ClientRequest: _just_recorded,
    inputs.MicAudio: floor.on_mic,
    inputs.VideoFrame: _just_recorded,
    inputs.Mute: floor.on_mute,
    inputs.SpeechStarted: floor.on_speech_started,
    inputs.SpeechEnded: floor.on_speech_ended,
    inputs.UserText: floor.on_text,
    inputs.Connected: connection.on_connected,
    inputs.Disconnected: connection.on_disconnected,
    inputs.Admitted: admission.on_admitted,
    inputs.GoAway: connection.on_go_away,
    inputs.ReplyStarted: replies.on_started,
    inputs.Thinking: output.on_thinking,
    inputs.TextChunk: output.on_text,
    inputs.SpeechChunk: output.on_speech_chunk,
    inputs.AudioChunk: output.on_audio,
    inputs.WordTiming: output.on_word_timing,
    inputs.GenerationComplete: output.on_generation_complete,
    inputs.TurnComplete: output.on_turn_complete,
    inputs.ProviderInterrupted: output.on_interrupted,
    inputs.Usage: output.on_usage,
    inputs.RequestFailed: output.on_failed,
    inputs.Miscorrelated: output.on_miscorrelated,
    inputs.ToolCall: tool_calls.on_call,
    inputs.ToolWithdrawn: tool_calls.on_withdrawn,
    inputs.ToolResult: tool_calls.on_result,
    inputs.ReadBackChecked: actions.on_checked,
    inputs.Consent: actions.on_consent,
    inputs.ActionControl: actions.on_control,
    inputs.Claimed: actions.on_claimed,
    inputs.ActionRestored: actions.on_restored,
    inputs.Remembered: _just_recorded,
    inputs.UserControl: call.on_user_control,
    inputs.Played: playback.on_played,
}


def step(state: State, event: Input) -> list[Decision]:
    """Fold a stamped input into `state`, and return its decisions, stamped to follow it."""
    now = state.now = event.t
    decisions = state.decisions = []
    routine = HANDLERS[type(event)](state, event)
    if now >= state.wake or not (routine or shortcuts.take(state, event)):
        _reconsider(state)
    if decisions:
        cause = seq = event.seq
        for decision in decisions:
            decision.seq = seq = seq + 1
            decision.t = now
            decision.cause = cause
    return decisions


def next_deadline(state: State) -> Deadline | None:
    """The earliest deadline, which `state.wake` is set to. A tie goes to the first listed."""
    earliest = None
    wake = NEVER
    if state.playback.turn is not None:
        for deadline in playback.deadlines(state):
            earliest, wake = deadline, deadline[0]
    for machine in _waits_on_others(state):
        for deadline in machine:
            due = deadline[0] if deadline[0] > state.grace_until else state.grace_until
            if due < wake:
                earliest, wake = deadline, due
    state.wake = wake
    return earliest and (wake, earliest[1], earliest[2])


def _waits_on_others(state: State) -> list[Iterator[Deadline]]:
    """Deadlines that take silence as evidence, and so give way to a stalled loop."""
    machines = []
    if state.wire:
        machines.append(wire.deadlines(state))
    queued = False
    for turn in state.turns:
        if turn.started_at is None:
            queued = True
        elif turn.settled is None:
            if state.traits.has_ids:
                machines.append(replies.deadlines(state, turn))
            if turn.synthesis.request:
                machines.append(speech.deadlines(state, turn))
    if state.calls and not state.imported:  # A recorded client took as long as it took.
        machines.append(tool_answers.deadlines(state))
    if state.action is not None:
        machines.append(actions.deadlines(state, state.action))
    if state.leave_by is not None:
        machines.append(connection.deadlines(state, state.leave_by))
    if state.floor.taken:
        machines.append(floor.deadlines(state))
    if queued:
        machines.append(schedule.deadlines(state))
    if state.closing_since is not None or state.policy.idle_ms:
        machines.append(call.deadlines(state))
    return machines


def _reconsider(state: State) -> None:
    """Make every move that the state now allows, and meet every deadline that is due."""
    while True:
        _advance(state)
        deadline = next_deadline(state)
        if deadline is None or deadline[0] > state.now:
            return
        deadline[2]()


def _advance(state: State) -> None:
    started = True
    while started:
        for turn in state.turns:
            if turn.started_at is not None and turn.settled is None and turn not in state.wire:
                replies.next_round(state, turn)
                if turn.uses_tts:
                    speech.advance(state, turn)
                replies.advance(state, turn)
        turns.end_finished(state)
        if state.action is not None:
            actions.advance(state, state.action)
            turns.end_finished(state)
        if state.outcome_untold:
            tool_answers.report_outcome(state)
        if state.leave_by is not None:
            connection.advance(state)
        started = schedule.advance(state)
    playback.advance(state)
    if state.closing_since is not None:
        call.advance(state)
