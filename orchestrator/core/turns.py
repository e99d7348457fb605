"""A turn's life: it opens, may be cut, settles once and ends once."""

from itertools import islice, pairwise

from orchestrator.core.heard import heard
from orchestrator.core.state import Attempt, Chunk, State, Turn
from turn_events.base import Outcome
from turn_events.decisions import (
    CancelRequest,
    ClearSpeaker,
    Reason,
    Truncate,
    TurnCut,
    TurnEnded,
    TurnOpened,
    TurnSettled,
)

# Late output is put down to its turn for this many requests; after that, to no turn.
REMEMBERED_REQUESTS = 128


def open_turn(state: State, origin: Reason, *, answers: int = 0, continues: int = 0) -> Turn:
    state.last_turn += 1
    turn = Turn(state.last_turn, origin, origin in ("say", "notice"), answers=answers)
    if not state.traits.speaks or turn.fixed:
        turn.voiced = turn.uses_tts = state.voices > 0 and not state.text_only
    else:
        turn.chunks.append(Chunk(start=0))  # A model's own speech is one chunk that grows.
    state.turns.append(turn)
    state.decisions.append(
        TurnOpened(state.pending_turns, answers, continues, turn=turn.id, reason=origin)
    )
    if state.closing_since is not None:
        cut(state, turn, "closing")
    elif len(state.turns) + len(state.backlog) > state.policy.max_turns:
        cut(state, turn, "overflow", "failed")
    return turn


def open_unasked(state: State, origin: Reason, *, answers: int = 0, continues: int = 0) -> Turn:
    """A turn that the provider began, or will begin, by itself."""
    turn = open_turn(state, origin, answers=answers, continues=continues)
    begin(state, turn)
    return turn


def begin(state: State, turn: Turn) -> None:
    turn.started_at = state.now
    turn.round.since = state.now
    turn.waits = None


def name_request(state: State, turn: Turn, attempt: Attempt, request: int = 0) -> int:
    """Give an attempt the next request number, or the one that a codec chose."""
    if not request:
        request = state.last_request = state.last_request + 1
    attempt.request = request
    attempt.progress_at = state.now
    state.requests[request] = turn
    return request


def _forget_requests(state: State) -> None:
    surplus = len(state.requests) - REMEMBERED_REQUESTS
    if surplus > 0:
        over = (old for old, turn in state.requests.items() if turn.ended and turn.settled)
        for old in list(islice(over, surplus)):
            del state.requests[old]


def cancel(state: State, turn: Turn, attempt: Attempt, reason: Reason) -> None:
    if attempt.request and (attempt is turn.synthesis or state.traits.can_cancel):
        state.decisions.append(CancelRequest(attempt.request, turn=turn.id, reason=reason))
    attempt.request = 0


def silence(state: State, turn: Turn, reason: Reason) -> None:
    playback = state.playback
    if playback.turn is turn and playback.flowing:
        playback.flowing = False
        playback.clearing = True
        playback.checked_at = state.now
        state.decisions.append(ClearSpeaker(turn=turn.id, reason=reason))


def cut(state: State, turn: Turn, reason: Reason, outcome: Outcome = "interrupted") -> None:
    """Stop delivery first and cancel upstream second. A turn on the wire keeps it."""
    if not turn.live:
        return
    if turn.waits is not None and not turn.answers:
        _recall_backlog(state)  # It is one of them, or the one that they wait behind.
    silence(state, turn, reason)
    turn.cut = reason
    turn.outcome = outcome
    state.decisions.append(TurnCut(turn=turn.id, reason=reason))
    cancel(state, turn, turn.reply, reason)
    cancel(state, turn, turn.synthesis, reason)
    if turn not in state.wire:
        settle(state, turn, reason)


def cut_all(
    state: State, reason: Reason, outcome: Outcome = "interrupted", keep: Turn | None = None
) -> None:
    _recall_backlog(state)
    for turn in state.turns:
        if turn is not keep:
            cut(state, turn, reason, outcome)


def _recall_backlog(state: State) -> None:
    if state.backlog:
        state.turns = state.open_turns
        state.backlog.clear()


def cut_unsent(state: State, origin: Reason) -> None:
    for turn in state.turns:
        if turn.origin == origin and turn.started_at is None:
            cut(state, turn, "superseded")


def settle(state: State, turn: Turn, reason: Reason) -> None:
    if turn.settled is not None:
        return
    turn.settled = reason
    if turn.chunks and not turn.uses_tts and not turn.abandoned:
        turn.chunks[0].end = turn.received & ~1
    state.decisions.append(TurnSettled(state.pending_turns, turn=turn.id, reason=reason))


def end_finished(state: State) -> None:
    """End each turn that is cut and silent, or settled and drained."""
    playback = state.playback
    retire = False
    for turn in state.turns:
        if not turn.ended and not (playback.clearing and playback.turn is turn):
            if turn.cut is not None:
                _end(state, turn, turn.cut)
            elif turn.settled is not None and not turn.unplayed:
                _end(state, turn, turn.settled)
        retire = retire or (turn.ended and turn.settled is not None)
    if retire:
        state.turns = [turn for turn in state.turns if not turn.ended or turn.settled is None]
        _forget_requests(state)


def _end(state: State, turn: Turn, reason: Reason) -> None:
    turn.ended = True
    state.active_at = state.now
    if turn.outcome is None:
        spoke = turn.played if turn.voiced else turn.text_chars
        only_called = turn.used_tools and not turn.text_chars
        turn.outcome = "completed" if spoke or only_called else "silent"
    if not turn.voiced and turn.text_chars:
        state.last_spoken = turn.id
    if state.playback.turn is turn:
        state.playback.turn = None
        state.playback.flowing = False
    if turn.abandoned and state.traits.can_truncate:
        _truncate(state, turn, reason)
    chars, estimated, chunks = heard(state, turn)
    state.decisions.append(
        TurnEnded(
            outcome=turn.outcome,
            played_bytes=turn.played,
            unplayed_bytes=turn.received - turn.played,
            heard_chars=chars,
            estimated=estimated,
            delivered_chunks=chunks,
            voiced=turn.voiced,
            turn=turn.id,
            reason=reason,
        )
    )


def _truncate(state: State, turn: Turn, reason: Reason) -> None:
    spans = pairwise((*turn.audio_starts.values(), turn.received))
    for request, (start, end) in zip(turn.audio_starts, spans, strict=True):
        kept = max(0, min(turn.played, end) - start)
        state.decisions.append(Truncate(request, kept, turn=turn.id, reason=reason))
