"""Which waiting turn goes next, and when."""

from bisect import insort
from collections.abc import Iterator

from orchestrator.core import actions, admission, recovery, replies, speech, turns, wire
from orchestrator.core.state import MS, Deadline, State, Turn
from turn_events.decisions import Ignore, Reason, TurnWaits
from turn_events.inputs import Cue, Say

_GO: tuple[Reason, ...] = ("ready", "old_turn_has_audio")


def on_cue(state: State, cue: Cue) -> None:
    turn = turns.open_turn(state, "cue")
    turn.purpose = cue.purpose
    if cue.sent and turn.live:
        _start(state, turn, "already_sent")


def on_say(state: State, say: Say) -> None:
    # One failure may end several turns, and the user needs to hear of it once.
    if say.notice and any(turn.notice == say.notice and turn.live for turn in state.turns):
        state.decisions.append(Ignore(reason="repeated"))
        return
    turn = turns.open_turn(state, "notice" if say.notice else "say", continues=say.resumes)
    turn.notice = say.notice
    for text in say.chunks:
        turn.text_chars += len(text)
        speech.add(turn, text)
    actions.on_say(state, say, turn)
    if say.notice and turn.live:
        _start(state, turn, "ready")  # It speaks for a turn that is late or lost, so cannot wait.


def advance(state: State) -> bool:
    """Start the next turn, if nothing is in its way. A reply to the user goes before cues."""
    turn = None
    for other in state.turns:
        waits = other.started_at is None and other.live
        if waits and (turn is None or (other.answers and not turn.answers)):
            turn = other
    if turn is None:
        return False
    reason = _readiness(state, turn)
    if reason in _GO:
        if state.backlog and not turn.answers:
            insort(state.turns, state.backlog.popleft(), key=lambda turn: turn.id)
        _start(state, turn, reason)
        return True
    _wait(state, turn, reason)
    if len(state.turns) > 1:
        _queue_the_rest(state)
    return False


def _queue_the_rest(state: State) -> None:
    kept = []
    has_head = False
    for turn in state.turns:
        waits = turn.started_at is None and turn.live
        if waits and turn.waits is None:
            _wait(state, turn, "earlier_turn")
        in_line = waits and not turn.answers
        if in_line and has_head:
            state.backlog.append(turn)
        else:
            kept.append(turn)
            has_head = has_head or in_line
    state.turns = kept


def _readiness(state: State, turn: Turn) -> Reason:
    for other in state.turns:
        if other.started_at is not None and not other.ended:
            return "earlier_turn"
    if state.floor.taken and not turn.speculative:
        return "user_has_floor"
    if turn.fixed or state.lost:
        return "ready"
    if state.action is not None and actions.holds_replies(state):
        return "action_pending"
    if not state.connected:
        return "not_connected"
    if state.traits.starts_replies and state.now < state.transcript_due:
        return "user_has_floor"  # A cue sent now would cross with that answer.
    return "ready" if state.traits.has_ids else wire.entry(state)


def _wait(state: State, turn: Turn, reason: Reason) -> None:
    if turn.waits != reason:
        turn.waits = reason
        state.decisions.append(TurnWaits(turn=turn.id, reason=reason))


def _start(state: State, turn: Turn, reason: Reason) -> None:
    turns.begin(state, turn)
    if turn.fixed:
        return
    state.outcome_untold = False
    if state.lost:
        recovery.give_up(state, turn, state.lost, "disconnected")
        turns.settle(state, turn, "disconnected")
        return
    if state.admissions and not admission.admit(state, turn):
        return
    replies.send(state, turn, reason)
    if not state.traits.has_ids:
        wire.join(state, turn)


def deadlines(state: State) -> Iterator[Deadline]:
    guard_end = state.complete_at + state.policy.guard_ms * MS
    if guard_end > state.now and any(turn.waits == "old_turn_on_wire" for turn in state.turns):
        yield guard_end, "within_guard", lambda: None  # `advance` sees that the guard is over.
    due = state.transcript_due
    if due > state.now and any(turn.waits == "user_has_floor" for turn in state.turns):
        yield due, "no_words", lambda: None
