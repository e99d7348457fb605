"""The speaker: one turn has it at a time, and only its reports say what was heard."""

from collections.abc import Iterator
from functools import partial

from orchestrator.core import recovery, turns
from orchestrator.core.state import MS, Deadline, State, Turn
from turn_events.decisions import CheckPlayback, Ignore, Reason, StartPlayback
from turn_events.inputs import Played

# A speaker that lags is asked again no sooner than this.
SHORTEST_CHECK = 5 * MS


def advance(state: State) -> None:
    playback = state.playback
    turn = playback.turn
    if state.floor.taken:
        if turn is not None and state.policy.barge_in:
            turns.silence(state, turn, "user_speech")
    elif turn is None:
        _hand_over(state)
    elif not playback.flowing and not playback.clearing:
        _start(state, turn, "resumed")


def _hand_over(state: State) -> None:
    """The oldest turn with audio gets the speaker, and a waiting message is then needless."""
    for turn in state.turns:
        if turn.unplayed and turn.live:
            _start(state, turn, "speaker_free")
            break
        if turn.abandoned and turn.live:
            return  # What it still has to say goes before the notice of its failure.
    else:
        return
    for other in state.turns:
        if other.notice == "waiting" and other is not turn:
            turns.cut(state, other, "superseded")
            turns.end_finished(state)


def _start(state: State, turn: Turn, reason: Reason) -> None:
    playback = state.playback
    playback.turn = turn
    playback.flowing = True
    state.last_spoken = turn.id
    restart_clock(state)
    state.decisions.append(StartPlayback(turn.played, turn=turn.id, reason=reason))


def restart_clock(state: State) -> None:
    """The speaker was dry and has been given audio."""
    state.playback.checked_at = state.playback.progress_at = state.now


def on_played(state: State, report: Played) -> None:
    playback = state.playback
    turn = playback.turn
    if turn is None or turn.id != report.turn:
        state.decisions.append(Ignore(turn=report.turn, reason="no_turn"))
        return
    advanced = min(report.bytes - turn.played, turn.unplayed) & ~1
    if advanced > 0:
        turn.played += advanced
        playback.progress_at = playback.last_audible = state.now
    playback.checked_at = state.now
    if report.cleared:
        playback.flowing = playback.clearing = False
    elif turn.unplayed and playback.flowing:
        _check_progress(state, turn)


def _check_progress(state: State, turn: Turn) -> None:
    if state.now >= state.playback.progress_at + state.policy.speaker_stall_ms * MS:
        recovery.give_up(state, turn, "no_audio", "speaker_stalled")
        turns.cut(state, turn, "speaker_stalled", "failed")


def deadlines(state: State) -> Iterator[Deadline]:
    playback = state.playback
    turn = playback.turn
    longest = state.policy.playback_check_ms * MS
    if playback.clearing:
        yield playback.checked_at + longest, "speaker_stalled", partial(_assume_cleared, state)
    elif turn is not None and playback.flowing and turn.unplayed:
        wait = max(SHORTEST_CHECK, min(longest, state.duration(turn.unplayed) + 1))
        yield playback.checked_at + wait, "playing", partial(_check, state, turn)


def _check(state: State, turn: Turn) -> None:
    state.playback.checked_at = state.now
    state.decisions.append(CheckPlayback(turn=turn.id, reason="playing"))


def _assume_cleared(state: State) -> None:
    state.playback.clearing = False
