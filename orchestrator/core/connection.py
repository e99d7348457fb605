"""The connection to a realtime provider: losing it, and changing it at a quiet moment."""

from collections.abc import Iterator
from functools import partial

from orchestrator.core import recovery, tool_answers, turns, wire
from orchestrator.core.state import MS, Deadline, Round, State
from turn_events import inputs
from turn_events.base import Failure
from turn_events.decisions import Notify, Reason, Reconnect

# Time left for the change when the provider's own deadline forces it.
MARGIN_MS = 2000
# Without a voice detector, this much quiet on the microphone says that the user is not speaking.
QUIET_MIC_MS = 1000
# A warning on every new connection must not make a storm of them.
SHORTEST_LIFE_MS = 10_000


def on_connected(state: State, _: inputs.Connected) -> None:
    state.connected = True
    state.lost = None
    state.active_at = state.connected_at = state.now
    floor = state.floor
    if floor.sound_since_text and state.now < floor.loud_at + state.policy.sound_ms * MS:
        floor.untold_since = state.now  # The provider hears it only now.


def on_disconnected(state: State, lost: inputs.Disconnected) -> None:
    floor = state.floor
    spoke = floor.speaking or floor.final_owed or state.now < state.transcript_due
    swallowed = state.connected and state.traits.hears and spoke
    _lose(state, lost.failure)
    state.lost = None if lost.retrying else lost.failure
    told = any(isinstance(decision, Notify) for decision in state.decisions)
    if (state.lost or swallowed) and not told:
        recovery.notify(state, 0, lost.failure, "disconnected")


def on_go_away(state: State, warning: inputs.GoAway) -> None:
    if state.traits.can_reconnect and state.connected:
        leave_by = state.now + max(0, warning.left_ms - MARGIN_MS) * MS
        state.leave_by = max(leave_by, state.connected_at + SHORTEST_LIFE_MS * MS)


def reconnect(state: State, reason: Reason) -> None:
    _lose(state, "connection")
    state.decisions.append(Reconnect(reason=reason))


def _lose(state: State, failure: Failure) -> None:
    """A request in flight is reported lost, never sent twice. Audio that has come still plays."""
    if state.traits.hears and state.connected:  # Its detector and its transcripts go with it.
        state.floor.speech_lost_at = state.now
        if state.floor.speaking:
            state.floor.speaking, state.floor.ended_at = False, state.now
    state.connected = False
    state.leave_by = None
    for turn in state.turns:
        asked = turn.started_at is not None and turn.settled is None and not turn.fixed
        if asked and (turn.open_calls or not _delivered(state, turn.round)):
            turn.reply.request = 0
            recovery.give_up(state, turn, failure, "disconnected")
            turns.settle(state, turn, "disconnected")
    tool_answers.orphan_all(state)
    while state.wire:
        wire.release(state, "disconnected")
    state.last_owner = None  # Nothing of the old connection can straggle into the new one.


def _delivered(state: State, so_far: Round) -> bool:
    """A turnComplete that came ahead of the audio does not say that the audio is all here."""
    if so_far.complete_at is None:
        return False
    if so_far.last_audio is None:
        return so_far.no_tokens
    paused = state.now > so_far.last_audio + state.policy.guard_ms * MS
    return paused or so_far.complete_at >= so_far.last_audio


def _quiet_from(state: State) -> int | None:
    busy = any(turn.started_at is not None for turn in state.turns)
    if busy or state.calls or state.floor.taken:
        return None
    quiet_mic = state.floor.loud_at + QUIET_MIC_MS * MS
    return max(quiet_mic, state.transcript_due, state.connected_at + SHORTEST_LIFE_MS * MS)


def advance(state: State) -> None:
    quiet_from = _quiet_from(state)
    if quiet_from is not None and quiet_from <= state.now:
        reconnect(state, "go_away")


def deadlines(state: State, leave_by: int) -> Iterator[Deadline]:
    yield leave_by, "go_away", partial(reconnect, state, "deadline")
    if (quiet_from := _quiet_from(state)) is not None:
        yield quiet_from, "go_away", partial(reconnect, state, "go_away")
