"""Each tool call has one outcome, which reaches the model whatever happens to the speech."""

from collections.abc import Iterator
from functools import partial

from orchestrator.core import turns
from orchestrator.core.state import MS, Deadline, Round, State
from turn_events.decisions import AnswerTool, Reason


def answer(
    state: State, call: str, reason: Reason, *, silent: bool = False, action: int = 0
) -> None:
    open_call = state.calls.pop(call)
    turn, orphaned = open_call.turn, open_call.orphaned
    turn.open_calls -= not orphaned
    silent = silent or turn.cut is not None or (turn.abandoned and not orphaned)
    state.decisions.append(AnswerTool(call, silent, action, orphaned, turn=turn.id, reason=reason))
    if reason == "withdrawn":
        return
    if orphaned:
        state.outcome_untold = state.outcome_untold or not silent
    elif state.traits.has_ids:
        turn.wants_round = turn.wants_round or not silent
    elif turn in state.wire:
        # Only what follows the result tells when the turn is over.
        turn.round = Round(state.now, hushed=silent and _has_had_its_say(state, turn.round))
        turn.tool_rounds += not turn.open_calls
    elif not silent:
        state.reply_has_cause = True


def _has_had_its_say(state: State, so_far: Round) -> bool:
    """Then any more speech can only be an answer to the result."""
    if so_far.complete_at is None or so_far.last_audio is None:
        return so_far.hushed
    return state.now > so_far.last_audio + state.policy.guard_ms * MS


def report_outcome(state: State) -> None:
    """An outcome that no call waited for goes with the next request. See that there is one."""
    if not (state.turns or state.floor.taken or state.lost or state.closing_since is not None):
        turns.open_turn(state, "tool_outcome")


def orphan_all(state: State) -> None:
    """The connection that made these calls is gone, and the next one does not know them."""
    for call in state.calls.values():
        call.turn.open_calls = 0
        call.orphaned = True


def deadlines(state: State) -> Iterator[Deadline]:
    name, oldest = next(iter(state.calls.items()))
    due = oldest.since + state.policy.tool_ms * MS
    yield due, "tool_timeout", partial(answer, state, name, "tool_timeout")
