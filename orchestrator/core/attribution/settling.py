"""When the owner of a stream without ids has settled. Silence is the only evidence.

turnComplete (`TC`) may come before the first audio, long after the last, twice or never.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from orchestrator.core.machine import MS
from turn_events.reasons import CutReason, SettleReason

if TYPE_CHECKING:
    from orchestrator.core.state import State
    from orchestrator.core.turns import Turn

End = tuple[int, SettleReason | CutReason]


def end_of_wait(state: State, turn: Turn, follower: Turn | None = None) -> End | None:
    """When `turn` settles if nothing more comes. `follower` is the turn that waits behind it."""
    if turn.tools.open and follower is None:
        return None  # The calls have deadlines of their own.
    complete_at = turn.timing.round.complete_at
    if complete_at is None:
        return _without_complete(state, turn, follower)
    return _after_complete(state, turn, complete_at, follower)


def _without_complete(state: State, turn: Turn, follower: Turn | None) -> End:
    policy, so_far = state.policy, turn.timing.round
    if so_far.last_output is not None:
        #   a a a |<- the time that it takes to play ->|<- stalled_ms ->|   Gemini holds TC back
        played_at = (so_far.first_audio or 0) + state.duration(so_far.audio_bytes)
        stalled = max(so_far.last_output, played_at) + policy.stalled_ms * MS
        # A trickle keeps that away, so it must also keep up half the pace of speech.
        began = so_far.first_audio or so_far.since + policy.first_output_ms(turn.reply.purpose) * MS
        too_slow = began + 2 * state.duration(so_far.audio_bytes) + policy.longest_stall_ms * MS
        return min(stalled, too_slow), "no_turn_complete"
    #   [cue] [flush] |<- reply_ms from the cue ->|     nothing at all came, so it was ignored
    ignored_at = so_far.since + policy.reply_ms * MS
    if turn.abandoned or (follower is not None and follower.timing.round.since >= ignored_at):
        return ignored_at, "ignored_cue"
    if turn.timing.had_complete:  # A tool's result need not be spoken about.
        due = ignored_at if so_far.must_be_silent else so_far.since + policy.silent_ms * MS
        return due, "no_audio"
    return so_far.since + policy.first_output_ms(turn.reply.purpose) * MS, "no_output"


def _after_complete(state: State, turn: Turn, complete_at: int, follower: Turn | None) -> End:
    policy, so_far = state.policy, turn.timing.round
    last_audio = so_far.last_audio
    if follower is not None:  # Its reply is on the way, so waiting in full would swallow it.
        if last_audio is not None:
            return last_audio + policy.guard_ms * MS, "next_turn"
        wait_ms = 0 if so_far.no_tokens else policy.quiet_ms + policy.guard_ms
        return complete_at + wait_ms * MS, "next_turn"
    if turn.timing.cut_by_provider:
        return max(complete_at, last_audio or 0) + policy.guard_ms * MS, "provider_cut"
    if last_audio is not None:  #   TC a a a |<- quiet_ms ->|
        return last_audio + policy.quiet_ms * MS, "quiet"
    if so_far.no_tokens and (turn.tools.used or (turn.answers and not so_far.has_text)):
        # It had nothing to say about a result, or to the user.
        return complete_at + (policy.quiet_ms + policy.guard_ms) * MS, "no_audio"
    return complete_at + policy.silent_ms * MS, "no_audio"  #   TC |<- silent_ms ->|
