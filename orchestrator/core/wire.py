"""Output without ids: one turn owns the wire at a time, and all that arrives is its own."""

from collections.abc import Iterator
from functools import partial

from orchestrator.core import recovery, turns
from orchestrator.core.state import BREATH_MS, LONG_AGO, MS, NEVER, Deadline, Round, State, Turn
from turn_events.decisions import Ignore, Note, Reason

# A steady stream may still have gaps this long.
SLOWEST_JITTER_MS = 60


def join(state: State, turn: Turn) -> None:
    if not state.wire:
        last = state.last_owner
        turn.guarded = last is not None and last.abandoned and last.round.complete_at is None
        state.reply_has_cause = False
    state.wire.append(turn)


def entry(state: State) -> Reason:
    """Whether a cue may go now (`ready`, `old_turn_has_audio`) without mixing two replies."""
    if not state.wire:
        # A doubled turnComplete must not be taken for the new turn's.
        guarding = state.now < state.complete_at + state.policy.guard_ms * MS
        return "old_turn_on_wire" if guarding else "ready"
    old = state.wire[0]
    streaming = old.round.last_audio is not None and old.round.complete_at is None
    used_tools = old.used_tools or old.tool_rounds
    if len(state.wire) == 1 and streaming and not used_tools:
        return "old_turn_has_audio"
    return "old_turn_on_wire"


def owner(state: State) -> Turn:
    """The turn that new output belongs to."""
    wire = state.wire
    if len(wire) == 1:
        return wire[0]
    if not wire:
        return _unasked_owner(state)
    generated_at = wire[0].round.generated_at
    if generated_at is not None and state.now > generated_at + state.policy.guard_ms * MS:
        release(state, "next_turn")  # Its turnComplete is missing, but it had nothing more to say.
    return wire[0]


def notice_next_reply(state: State) -> None:
    """Words or a call, well after turnComplete and the user's speech, begin the reply to it."""
    turn, floor = state.wire[0], state.floor
    so_far = turn.round
    if so_far.complete_at is None or turn.open_calls:
        return
    spoke = floor.sound_began > (turn.started_at or 0) and state.now < state.transcript_due
    answerable = len(state.wire) > 1 or (spoke and state.now > floor.loud_at + BREATH_MS * MS)
    if answerable and state.now > so_far.complete_at + state.policy.guard_ms * MS:
        release(state, "next_turn")


def _unasked_owner(state: State) -> Turn:
    last = state.last_owner
    if last is None or state.reply_has_cause or state.now < state.transcript_due:
        turn = turns.open_unasked(state, "provider_started")
    elif last.abandoned:
        turn = last  # It takes the wire back, so that a new cue waits for the stragglers to end.
    else:
        turn = turns.open_unasked(state, "straggler", continues=last.id)
        turn.round.complete_at = state.now
    join(state, turn)
    return turn


def old_owner_of_audio(state: State, turn: Turn) -> Turn | None:
    """The cut turn whose tail this is, if audio that would be a turn's first is that."""
    old = state.last_owner
    if not turn.guarded or old is None:
        return None
    guard, so_far = state.policy.guard_ms * MS, old.round
    # A turnComplete may come in mid-stream. Audio that keeps the old pace is the old stream.
    pace = min(guard, max(SLOWEST_JITTER_MS * MS, 2 * so_far.longest_gap))
    if not old.provider_cut and state.now <= (so_far.last_audio or LONG_AGO) + pace:
        so_far.last_audio = state.now
        return old
    return old if state.now <= state.complete_at + guard else None


def note_text(state: State) -> Turn | None:
    """Text has come. Give the cut turn whose it is, if it is not the owner's."""
    if state.wire[0].round.complete_at is not None:
        notice_next_reply(state)
    if state.wire:
        if state.wire[0].guarded and (old := _old_owner_of_text(state)):
            return old
        owner(state).round.has_text = True
    return None


def _old_owner_of_text(state: State) -> Turn | None:
    """The cut turn whose transcript this is: it has had none, or its audio is still coming."""
    old = state.last_owner
    if old is None or old.provider_cut or old.round.last_audio is None:
        return None
    ended = old.round.complete_at or 0
    if old.round.has_text and old.round.last_audio <= ended:
        return None
    return (
        old if state.now <= max(ended, old.round.last_audio) + state.policy.guard_ms * MS else None
    )


def on_complete(state: State, in_progress: bool) -> None:
    state.complete_at = state.now
    turn = state.wire[0] if state.wire else None
    if turn is None or turn.skip_complete:
        if turn is not None:
            turn.skip_complete = False
        state.decisions.append(Ignore(reason="repeated"))
    elif in_progress:
        turn.round = Round(state.now)
        turn.tool_rounds += 1
        state.decisions.append(Note(turn=turn.id, reason="in_progress"))
    else:
        turn.round.complete_at = state.now
        turn.had_complete = True
        state.decisions.append(Note(turn=turn.id, reason="turn_complete"))
        followed = len(state.wire) > 1
        if followed and (turn.round.last_audio is not None or turn.provider_cut):
            release(state, "next_turn")


def on_interrupted(state: State) -> None:
    """The provider cut a reply. That ends no delivery: its turnComplete is still to come."""
    state.reply_has_cause = True
    turn = state.wire[0] if state.wire else None
    if turn is not None and len(state.wire) == 1 and _cut_the_one_before(state, turn):
        # The provider still counted the turn before as playing, and our cue cut that one.
        turn.skip_complete = True
        state.decisions.append(Ignore(turn=turn.id, reason="provider_cut"))
        return
    if turn is not None and _cut_the_one_after(state, turn):
        turn.skip_complete = True
        follower = state.wire.pop(1)
        state.decisions.append(Note(turn=follower.id, reason="provider_cut"))
        turns.cut(state, follower, "provider_cut")
        turns.settle(state, follower, "provider_cut")
        return
    state.decisions.append(Note(turn=turn.id if turn else 0, reason="provider_cut"))
    if turn is not None:
        # After its turnComplete the cut may be another reply's, with this one's audio yet to come.
        turn.skip_complete = turn.round.complete_at is not None
        turn.provider_cut = turn.provider_cut or not turn.skip_complete
    for earlier in state.turns:
        if earlier is turn or (earlier.settled is not None and not earlier.fixed):
            turns.cut(state, earlier, "provider_cut")


def _cut_the_one_before(state: State, turn: Turn) -> bool:
    return not _has_output(turn) and state.floor.sound_began < (turn.started_at or 0)


def _cut_the_one_after(state: State, turn: Turn) -> bool:
    """The provider has closed the owner, so new speech cuts the reply that waits behind it."""
    closed = len(state.wire) > 1 and turn.round.complete_at is not None
    return closed and state.floor.sound_began > state.wire[1].round.since


def yield_to_user(state: State) -> None:
    """The user's words displace an owner that has said nothing, or that the provider has closed."""
    if len(state.wire) != 1:
        return
    turn = state.wire[0]
    closed = turn.provider_cut and turn.round.complete_at is not None
    if closed or (not _has_output(turn) and not turn.had_complete):
        turns.cut(state, turn, "barge_in")
        release(state, "next_turn")


def _has_output(turn: Turn) -> bool:
    return turn.round.last_output is not None or turn.used_tools or turn.tool_rounds > 0


def release(state: State, reason: Reason) -> None:
    turn = state.last_owner = state.wire.pop(0)
    state.reply_has_cause = turn.provider_cut
    if reason in ("no_output", "ignored_cue", "no_turn_complete") and not turn.received:
        recovery.give_up(state, turn, "timeout", reason)
    elif reason in ("no_output", "no_turn_complete"):
        turn.outcome = turn.outcome or "timed_out"
    turns.settle(state, turn, reason)
    if state.wire:
        state.wire[0].round.since = state.now
        # Nothing trails a generation that was over well before.
        over_at = NEVER if turn.round.generated_at is None else turn.round.generated_at
        quiet_since = max(over_at, turn.round.last_audio or 0)
        state.wire[0].guarded = (
            turn.abandoned and state.now <= quiet_since + state.policy.guard_ms * MS
        )


def deadlines(state: State) -> Iterator[Deadline]:
    if not state.wire:
        return
    turn = state.wire[0]
    follower = state.wire[1] if len(state.wire) > 1 else None
    if turn.open_calls and follower is None:
        return  # The calls have deadlines of their own.
    if turn.round.complete_at is None:
        due, reason = _without_complete(state, turn, follower)
    else:
        due, reason = _after_complete(state, turn, turn.round.complete_at, follower)
    yield due, reason, partial(release, state, reason)


def _without_complete(state: State, turn: Turn, follower: Turn | None) -> tuple[int, Reason]:
    policy, so_far = state.policy, turn.round
    if so_far.last_output is None:
        ignored_at = so_far.since + policy.reply_ms * MS
        if turn.abandoned or (follower is not None and follower.round.since >= ignored_at):
            return ignored_at, "ignored_cue"
        if turn.had_complete:  # A tool's result need not be spoken about.
            return ignored_at if so_far.hushed else so_far.since + policy.silent_ms * MS, "no_audio"
        return so_far.since + recovery.first_output_ms(state, turn) * MS, "no_output"
    # Gemini holds turnComplete back for as long as it takes the audio to play.
    played_at = (so_far.first_audio or 0) + state.duration(so_far.audio_bytes)
    return max(so_far.last_output, played_at) + policy.stalled_ms * MS, "no_turn_complete"


def _after_complete(
    state: State, turn: Turn, complete_at: int, follower: Turn | None
) -> tuple[int, Reason]:
    policy, last_audio = state.policy, turn.round.last_audio
    if follower is not None:  # Its reply is on the way, so waiting in full would swallow it.
        if last_audio is not None:
            return last_audio + policy.guard_ms * MS, "next_turn"
        wait_ms = 0 if turn.round.no_tokens else policy.quiet_ms + policy.guard_ms
        return complete_at + wait_ms * MS, "next_turn"
    if turn.provider_cut:
        return max(complete_at, last_audio or 0) + policy.guard_ms * MS, "provider_cut"
    if last_audio is not None:
        return last_audio + policy.quiet_ms * MS, "quiet"
    if turn.used_tools and turn.round.no_tokens:  # It had nothing to say about a result.
        return complete_at + (policy.quiet_ms + policy.guard_ms) * MS, "no_audio"
    return complete_at + policy.silent_ms * MS, "no_audio"
