"""Tool calls as they come: each starts at most once, and never from a cut turn."""

from orchestrator.core import actions, output, recovery, tool_answers, turns, wire
from orchestrator.core.state import OpenCall, State
from turn_events.decisions import AnswerTool, Ignore, RunTool
from turn_events.inputs import ToolCall, ToolResult, ToolWithdrawn

REMEMBERED_CALLS = 256


def on_call(state: State, call: ToolCall) -> None:
    # Some servers number calls from 0 in every reply, so an id is a repeat only within its request.
    if call.call in state.calls or (call.request, call.call) in state.recent_calls:
        state.decisions.append(Ignore(reason="repeated"))
        return
    state.recent_calls.append((call.request, call.call))
    del state.recent_calls[:-REMEMBERED_CALLS]
    if state.wire:
        wire.notice_next_reply(state)
    turn, refusal = output.attribute(state, call.request)
    if turn is None:
        state.decisions.append(AnswerTool(call.call, True, reason="turn_cancelled"))
        return
    if turn.speculative:  # A guess at the user's words must not act. It is asked again later.
        turns.cut(state, turn, "superseded")
    state.calls[call.call] = OpenCall(turn, state.now)
    turn.open_calls += 1
    turn.used_tools = turn.round.has_speech = True
    turn.round.last_output = state.now
    if refusal is not None or turn.abandoned:
        tool_answers.answer(state, call.call, "turn_cancelled", silent=True)
    elif state.imported:  # The recorded client has already decided.
        state.decisions.append(RunTool(call.call, turn=turn.id, reason="tool_call"))
    elif turn.tool_rounds >= state.policy.tool_rounds:
        tool_answers.answer(state, call.call, "too_many_rounds", silent=True)
        turns.cancel(state, turn, turn.reply, "too_many_rounds")
        recovery.give_up(state, turn, "malformed", "too_many_rounds")
    elif call.name not in state.read_only:
        tool_answers.answer(state, call.call, "unknown_tool")
    elif call.problem:
        tool_answers.answer(state, call.call, "bad_arguments")
    elif state.read_only[call.name]:
        state.decisions.append(RunTool(call.call, turn=turn.id, reason="tool_call"))
    else:
        actions.on_call(state, call, turn)


def on_result(state: State, result: ToolResult) -> None:
    if result.call in state.calls and not _waits_on_action(state, result.call):
        tool_answers.answer(state, result.call, "tool_result", silent=result.silent)
    elif not actions.on_result(state, result):
        state.reply_has_cause = state.reply_has_cause or state.imported
        state.decisions.append(Ignore(reason="not_pending"))


def _waits_on_action(state: State, call: str) -> bool:
    return state.action is not None and call in state.action.waiting_calls


def on_withdrawn(state: State, withdrawal: ToolWithdrawn) -> None:
    action = state.action
    if withdrawal.call in state.calls:
        tool_answers.answer(state, withdrawal.call, "withdrawn", silent=True)
    elif action is not None and action.call == withdrawal.call and action.state == "proposed":
        actions.withdraw(state, "withdrawn")
    else:
        state.decisions.append(Ignore(reason="not_pending"))
