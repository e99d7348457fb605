"""Whether the user has agreed to a read-back.

Their answer is all that they say from their first sound after it, until `confirm_ms` of quiet. It
counts only if they heard the read-back to its end, began before the bot said anything else, and
none of their speech was lost.
"""

from orchestrator.core.heard import heard
from orchestrator.core.state import MS, Action, Asking, State, Turn
from turn_events.decisions import CheckReadBack, JudgeAnswer


def listen(state: State, action: Action) -> None:
    """Follow the read-back and the answer. A fresh `Asking` means that it must be asked again."""
    asking = action.asking
    if asking.read_back is None or not asking.read_back.ended:
        return
    if asking.heard_at is None:
        _on_read_back_ended(state, action, asking.read_back)
    if asking.heard_at is None or asking.checking or asking.judging:
        return
    floor = state.floor
    if asking.closed_at is None and state.last_spoken != asking.read_back.id:
        asking.closed_at = state.now
    if asking.began_at is not None and floor.speech_lost_at >= asking.began_at:
        action.asking = Asking()
    elif (
        floor.joined_at >= asking.heard_at and floor.joins != asking.judged and not floor.open_turn
    ):
        _on_words(state, action, asking, asking.heard_at)


def _on_read_back_ended(state: State, action: Action, turn: Turn) -> None:
    whole = sum(chunk.chars for chunk in turn.chunks) if turn.voiced else turn.text_chars
    if not whole or heard(state, turn).chars < whole:
        action.asking = Asking()
        return
    action.asking.heard_at = state.playback.last_audible if turn.voiced else state.now
    if not turn.fixed:
        action.asking.checking = True
        state.decisions.append(CheckReadBack(action.id, turn=turn.id, reason="read_it_back"))


def _on_words(state: State, action: Action, asking: Asking, heard_at: int) -> None:
    floor = state.floor
    began = floor.turn_began_at
    about_something_else = asking.closed_at is not None and began >= asking.closed_at
    spoiled = began < heard_at or floor.speech_lost_at >= began
    if spoiled or (about_something_else and asking.yes_at is None):
        action.asking = Asking()
    else:
        if asking.began_at is None:
            asking.began_at, asking.user_turn = began, floor.last_turn
        asking.judged, asking.judging = floor.joins, True
        state.decisions.append(JudgeAnswer(action.id, asking.user_turn, reason="user_turn"))


def is_open(state: State, asking: Asking) -> bool:
    """A yes has been said and may stand, or words that could be one are still to be read."""
    return asking.judging or asking.yes_at is not None or _transcript_is_due(state, asking)


def _transcript_is_due(state: State, asking: Asking) -> bool:
    sounded = asking.heard_at is not None and state.floor.loud_at > asking.heard_at
    return sounded and state.now < state.transcript_due


def is_whole(state: State, asking: Asking) -> bool:
    """A provider that takes the user's turns shows that one is over by answering it."""
    unanswered = (turn for turn in state.wire if turn.round.last_output is None)
    more_may_come = any(turn.answers >= asking.user_turn for turn in unanswered)
    return not (asking.judging or state.floor.taken or more_may_come)


def stands_at(state: State, asking: Asking) -> int | None:
    """When a yes becomes final, since a correction may still be on its way through the ASR."""
    if asking.yes_at is None or not is_whole(state, asking):
        return None
    floor, policy = state.floor, state.policy
    quiet = max(asking.yes_at, floor.ended_at) + policy.confirm_ms * MS
    if floor.joined_at < floor.ended_at:  # They spoke on after their last final.
        quiet = max(quiet, floor.ended_at + policy.final_wait_ms * MS)
    return max(quiet, state.transcript_due)
