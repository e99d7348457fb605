"""What went wrong in a call, for its header, and how a tool call is told."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from orchestrator.cli.render.screen import Style, fit, millis
from orchestrator.ledger.records import TurnRecord
from orchestrator.ledger.tool_outcomes import ToolOutcome, Verdict, outcome_of
from turn_events.base import type_name
from turn_events.inputs import Disconnected, Fault

TOOL_STYLES: dict[Verdict, Style] = {
    "open": "cyan",
    "worked": "",
    "not_run": "yellow",
    "failed": "red",
}
_NAME_CHARS = 64
_JSON_CHARS = 200


class FaultLine(Struct, frozen=True):
    t: int
    turn: int
    text: str


def fault_lines(
    faults: Iterable[Fault | Disconnected], turns: Iterable[TurnRecord]
) -> list[FaultLine]:
    """The faults and disconnects, and the tools that failed in `turns`, in order of time."""
    lines = [FaultLine(fault.t, 0, _describe_fault(fault)) for fault in faults]
    return sorted([*lines, *_failed_tools(turns)], key=lambda line: line.t)


def _describe_fault(fault: Fault | Disconnected) -> str:
    kind = fault.part if isinstance(fault, Fault) else fault.failure
    return f"{type_name(fault)} ({kind}): {fault.detail}"


def _failed_tools(turns: Iterable[TurnRecord]) -> Iterator[FaultLine]:
    told: set[int] = set()  # A model calls an action again once the user has agreed to it.
    for turn in turns:
        for tool in turn.tools:
            outcome = outcome_of(tool)
            if outcome.verdict == "failed" and not (tool.action and tool.action.id in told):
                told.add(tool.action.id if tool.action else 0)
                text = f"turn {turn.id}: tool {tool_name(outcome)} {outcome.summary}"
                yield FaultLine(outcome.end or outcome.start, turn.id, text)


def tool_name(outcome: ToolOutcome) -> str:
    return fit(outcome.call.name, _NAME_CHARS)


def describe_tool(outcome: ToolOutcome) -> str:
    """Such as `weather {"city":"Oslo"} failed, after 300 ms: {"error":"offline"}`."""
    text = f"{tool_name(outcome)} {fit(outcome.call.arguments, _JSON_CHARS)} {outcome.summary}"
    if outcome.end is not None and outcome.end > outcome.start:
        text += f", after {millis(outcome.end - outcome.start)}"
    return f"{text}: {fit(outcome.result, _JSON_CHARS)}" if outcome.result else text
