"""Invariants of tools: a call starts at most once, with leave, and has one outcome."""

from orchestrator.analysis.check.call import Call, Rules
from turn_events import decisions as d
from turn_events import inputs as i

rules = Rules()


@rules.on(i.ToolCall)
def _called(call: Call, event: i.ToolCall) -> None:
    call.open_calls.setdefault(event.call, event.seq)


@rules.on(d.Ignore)
def _repeated(call: Call, event: d.Ignore) -> None:
    cause = call.cause
    if isinstance(cause, i.ToolCall) and call.open_calls.get(cause.call) == cause.seq:
        del call.open_calls[cause.call]


@rules.on(i.Consent, i.ActionControl)
def _user_or_app_decided(call: Call, event: i.Consent | i.ActionControl) -> None:
    if (event.answer if isinstance(event, i.Consent) else event.control) in ("yes", "confirm"):
        call.agreed.add(event.action)
    else:
        call.agreed.discard(event.action)


@rules.on(d.ActionChanged)
def _changed(call: Call, event: d.ActionChanged) -> None:
    needs_no_yes = isinstance(call.cause, i.ToolCall) and any(
        tool.name == call.cause.name and not tool.confirm for tool in call.start.tools
    )
    if event.state == "confirmed" and (event.action in call.agreed or needs_no_yes):
        call.confirmed.add(event.action)
    elif event.state != "running":
        call.confirmed.discard(event.action)


@rules.on(d.RunTool)
def _runs_once_and_with_leave(call: Call, event: d.RunTool) -> None:
    # Some servers number their calls afresh in each reply.
    key = event.action or (event.call, getattr(call.cause, "request", 0))
    first = call.runs.setdefault(key, event.seq)
    turn = call.turns.get(event.turn)
    if first != event.seq:
        call.report("tool_run_wrongly", event.turn, "A tool call was run twice.", first, event)
    elif event.action and event.action not in call.confirmed:
        message = f"Action {event.action} was run with no yes from the user or the application."
        call.report("tool_run_wrongly", event.turn, message, event)
    elif turn is not None and turn.cut and not event.action:
        call.report("tool_run_wrongly", turn.id, "It ran a tool once cut.", turn.cut, event)


@rules.on(d.AnswerTool)
def _answered_once(call: Call, event: d.AnswerTool) -> None:
    if call.open_calls.pop(event.call, None) is None:
        message = "A tool call that was not open was answered."
        call.report("tool_not_answered_once", event.turn, message, event)


def all_are_answered(call: Call) -> None:
    for seq in call.open_calls.values():
        message = "The session ended, and a tool call has no outcome."
        call.report("tool_not_answered_once", 0, message, seq)
