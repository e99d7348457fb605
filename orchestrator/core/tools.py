"""Tool calls: each starts at most once, never from a cut turn, and has one outcome."""

from collections.abc import Iterator
from functools import partial

from orchestrator.core import output, recovery, turns
from orchestrator.core.state import MS, Call, Deadline, Round, State, Turn
from turn_events.decisions import AnswerTool, Ignore, Reason, RunTool
from turn_events.inputs import ToolCall, ToolResult, ToolWithdrawn

REMEMBERED_CALLS = 256


def on_call(state: State, call: ToolCall) -> None:
    if call.call in state.calls or call.call in state.recent_calls:
        state.decisions.append(Ignore(reason="repeated"))
        return
    turn, refusal = output.attribute(state, call.request)
    if turn is None:
        state.decisions.append(AnswerTool(call.call, True, reason="turn_cancelled"))
        return
    if turn.unconfirmed:  # A guess at the user's words must not act. It is asked again later.
        turns.cut(state, turn, "superseded")
    state.calls[call.call] = Call(turn, state.now)
    turn.open_calls += 1
    turn.round.last_output = state.now
    turn.round.has_speech = True
    if refusal is not None or turn.abandoned:
        _answer(state, call.call, "turn_cancelled", silent=True)
    elif state.traits.has_ids and turn.tool_rounds >= state.policy.tool_rounds:
        _answer(state, call.call, "too_many_rounds", silent=True)
        turns.cancel(state, turn, turn.reply, "too_many_rounds")
        recovery.give_up(state, turn, "malformed", "too_many_rounds")
    elif call.name not in state.tools and not state.imported:
        _answer(state, call.call, "unknown_tool")
    else:
        state.decisions.append(RunTool(call.call, turn=turn.id, reason="tool_call"))


def on_result(state: State, result: ToolResult) -> None:
    if result.call in state.calls:
        _answer(state, result.call, "tool_result", silent=result.silent)
    else:
        state.reply_has_cause = state.reply_has_cause or state.imported
        _ignore_unknown(state, result.call)


def on_withdrawn(state: State, withdrawal: ToolWithdrawn) -> None:
    if withdrawal.call in state.calls:
        turn = _close(state, withdrawal.call)
        state.decisions.append(AnswerTool(withdrawal.call, True, turn=turn.id, reason="withdrawn"))
    else:
        _ignore_unknown(state, withdrawal.call)


def _ignore_unknown(state: State, call: str) -> None:
    state.decisions.append(Ignore(reason="repeated" if call in state.recent_calls else "no_turn"))


def _close(state: State, call: str) -> Turn:
    turn = state.calls.pop(call).turn
    turn.open_calls -= 1
    state.recent_calls.append(call)
    del state.recent_calls[:-REMEMBERED_CALLS]
    return turn


def _answer(state: State, call: str, reason: Reason, *, silent: bool = False) -> None:
    turn = _close(state, call)
    silent = silent or turn.abandoned
    state.decisions.append(AnswerTool(call, silent, turn=turn.id, reason=reason))
    if state.traits.has_ids:
        turn.wants_round = turn.wants_round or not silent
    elif turn in state.wire:
        # Only what follows the result tells when the turn is over.
        turn.round = Round(state.now)
        turn.tool_rounds += 1
    elif not silent:
        state.reply_has_cause = True


def deadlines(state: State) -> Iterator[Deadline]:
    for name, call in state.calls.items():  # The oldest is the first that is due.
        due = call.since + state.policy.tool_ms * MS
        yield due, "tool_timeout", partial(_answer, state, name, "tool_timeout")
        return


def abandon_all(state: State) -> None:
    for name in list(state.calls):
        _answer(state, name, "session_ended", silent=True)
