"""What became of each tool call: how long it took, and whether it worked."""

from typing import Literal

from msgspec import Struct

from orchestrator.ledger.tools import ActionRecord, ToolRecord
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

Verdict = Literal["open", "worked", "not_run", "failed"]

_FAILED_ANSWERS: dict[d.Reason, str] = {
    "tool_timeout": "timed out",
    "unknown_tool": "failed: there is no such tool",
    "bad_arguments": "failed: its arguments do not fit",
    "too_many_rounds": "failed: the model made too many calls",
}
_FAILED_STATES = {"failed": "failed", "unknown": "failed, and may have taken effect"}


class ToolOutcome(Struct, frozen=True):
    """An action's times are those of its run, if it ran. `end` is None while it is open."""

    call: i.ToolCall
    verdict: Verdict
    summary: str
    result: str
    start: int
    end: int | None


def outcome_of(tool: ToolRecord) -> ToolOutcome:
    if tool.action and tool.answer != "already_done":
        return _of_action(tool.call, tool.action)
    verdict: Verdict
    if tool.answer is None:
        verdict, summary, result = "open", "running", ""
    elif tool.answer == "tool_result":
        verdict, summary = ("failed", "failed") if tool.failed else ("worked", "answered")
        result = tool.result
    elif tool.answer in _FAILED_ANSWERS:
        verdict, summary, result = "failed", _FAILED_ANSWERS[tool.answer], tool.call.problem
    else:
        verdict, summary, result = "not_run", f"no result ({tool.answer})", ""
    return ToolOutcome(tool.call, verdict, summary, result, tool.call.t, tool.answered_at)


def _of_action(call: i.ToolCall, action: ActionRecord) -> ToolOutcome:
    verdict: Verdict
    if action.state in _FAILED_STATES:
        verdict, summary = "failed", _FAILED_STATES[action.state]
    elif action.pending or action.state == "running":
        verdict, summary = "open", action.state
    else:
        verdict, summary = "worked" if action.state == "executed" else "not_run", action.state
    if verdict != "open" and action.reason != "tool_result":
        summary += f" ({action.reason})"
    result = "" if action.result == "null" else action.result
    if action.ran_at is None:
        return ToolOutcome(call, verdict, summary, result, call.t, call.t)
    end = None if verdict == "open" else action.changed_at
    return ToolOutcome(call, verdict, summary, result, action.ran_at, end)


def is_tool_failure(event: Event) -> bool:
    if type(event) is d.ActionChanged:
        return event.state in _FAILED_STATES
    if type(event) is d.AnswerTool:
        return event.reason in _FAILED_ANSWERS
    return type(event) is i.ToolResult and event.failed
