"""The way from the end of the user's speech to the reply's first audio, in a call of one turn.

The user waits for these inputs, and after each of them only one machine can move. So that one is
asked, and the deadlines are worked out later. A shortcut has no rule of its own: a test holds the
decisions to be the same without them.
"""

from collections.abc import Callable

from orchestrator.core import floor, playback, schedule, speech
from orchestrator.core.state import MS, State
from turn_events import inputs
from turn_events.base import Input


def take(state: State, event: Input) -> bool:
    """False if every machine must still be asked."""
    move = _MOVES.get(type(event))
    if move is None or len(state.turns) > 1 or not state.traits.has_ids:
        return False
    if state.action is not None or state.leave_by is not None or state.closing_since is not None:
        return False
    return move(state)


def _ask_for_reply(state: State) -> bool:
    if not state.turns:
        if state.floor.speaking:
            return True
        floor.commit_if_due(state)
        if not state.turns:
            return False
    turn = state.turns[0]
    if turn.started_at is not None or turn.speculative or turn.cut is not None:
        return False
    schedule.advance(state)
    return turn.reply.request != 0 and _defer_deadlines(state, state.service_wait)


def _ask_for_speech(state: State) -> bool:
    for turn in state.turns:
        if turn.reply.request and turn.uses_tts and not turn.received:
            speech.advance(state, turn)
            return _defer_deadlines(state, state.service_wait)
    return False


def _start_playing(state: State) -> bool:
    if state.playback.turn is None and state.turns and state.turns[0].synthesis.request:
        playback.advance(state)
        return state.playback.flowing and _defer_deadlines(state, MS)
    return False


def _defer_deadlines(state: State, shortest: int) -> bool:
    """The waits that these moves begin count from now, so none ends sooner than the shortest."""
    if state.wake > state.now + shortest:
        state.wake = state.now + shortest
    return True


_MOVES: dict[type[Input], Callable[[State], bool]] = {
    inputs.UserText: _ask_for_reply,
    inputs.SpeechEnded: _ask_for_reply,
    inputs.SpeechChunk: _ask_for_speech,
    inputs.AudioChunk: _start_playing,
}
