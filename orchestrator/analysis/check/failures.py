"""Things that broke during a call: a tool, a service, or the application's own code."""

from msgspec import Struct

from orchestrator.analysis.check.call import Call, Rules, seconds
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

_NOT_RUN: dict[d.Reason, str] = {
    "unknown_tool": "the bot has no such tool",
    "too_many_rounds": "the turn had used all its tool_rounds",
    "not_recorded": "its intent could not be stored",
}

rules = Rules()


class Use(Struct):
    """One call of a tool."""

    name: str
    turn: int
    since: Event


class Uses(Struct):
    running: dict[str, Use] = {}
    action: Use | None = None
    """The latest that was proposed. Only one is open at a time."""
    action_call: str = ""


@rules.on(d.ActionChanged)
def _action_changed(call: Call, event: d.ActionChanged) -> None:
    uses, cause = call.state(Uses), call.cause
    if event.state == "proposed":
        proposed = cause.call if isinstance(cause, i.ActionRestored) else cause
        name = proposed.name if isinstance(proposed, i.ToolCall) else f"of action {event.action}"
        uses.action = Use(name, event.turn, event)
    elif event.reason == "tool_timeout":
        _timed_out(call, event, uses.running.pop(uses.action_call, None))
    elif event.state == "failed" and event.reason in _NOT_RUN and uses.action:
        _was_not_run(call, event, uses.action)


@rules.on(d.RunTool)
def _runs(call: Call, event: d.RunTool) -> None:
    uses = call.state(Uses)
    if event.action and uses.action:
        uses.running[event.call] = Use(uses.action.name, uses.action.turn, event)
        uses.action_call = event.call
    elif isinstance(call.cause, i.ToolCall):
        uses.running[event.call] = Use(call.cause.name, event.turn, event)


@rules.on(i.ToolResult)
def _result(call: Call, event: i.ToolResult) -> None:
    use = call.state(Uses).running.pop(event.call, None)
    # A session marks every exception but `ToolError` as uncertain. Other clients mark none.
    is_foreign = call.start.host or call.start.imported
    if use and event.unavailable:
        call.report(
            "tool_failed", use.turn, f"The tool {use.name} was unavailable.", use.since, event
        )
    elif use and event.failed and (event.uncertain or is_foreign):
        message = f"The tool {use.name} failed after {seconds(event.t - use.since.t)}."
        call.report("tool_failed", use.turn, message, use.since, event)


@rules.on(d.AnswerTool)
def _answered(call: Call, event: d.AnswerTool) -> None:
    if event.action:
        return
    use = call.state(Uses).running.pop(event.call, None)
    if event.reason == "tool_timeout":
        _timed_out(call, event, use)
    elif event.reason in _NOT_RUN and isinstance(call.cause, i.ToolCall):
        _was_not_run(call, event, Use(call.cause.name, event.turn, call.cause))


def _timed_out(call: Call, event: Event, use: Use | None) -> None:
    if use:
        message = f"The tool {use.name} gave no result in {seconds(event.t - use.since.t)}."
        call.report("tool_timed_out", use.turn, message, use.since, event)


def _was_not_run(call: Call, event: d.Decision, use: Use) -> None:
    message = f"The tool {use.name} was not run: {_NOT_RUN[event.reason]}."
    call.report("tool_failed", use.turn, message, use.since, event)


@rules.on(d.Notify)
def _apologised(call: Call, event: d.Notify) -> None:
    if event.failure is not None and not call.start.imported:  # Its client's policy is unknown.
        message = f"The user was told of a failure: {event.failure} ({event.reason})."
        call.report("reply_failed", event.turn, message, call.cause, event)


@rules.on(i.ContextAdded)
def _context(call: Call, event: i.ContextAdded) -> None:
    if event.problem and not event.text:  # With text, it was only shortened.
        turn = call.requests.get(event.request)
        message = f"The context hook failed after {event.took_ms / 1000:.2f} s."
        call.report("context_failed", turn.id if turn else 0, message, event)


@rules.on(i.SessionEnded)
def _ended(call: Call, event: i.SessionEnded) -> None:
    if event.how == "error":
        call.report("ended_in_error", 0, "An exception ended the session.", event)
