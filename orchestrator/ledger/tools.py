"""Tool calls and actions, and what the model is told about them."""

from typing import Any

import msgspec
from msgspec import Struct

from orchestrator.ledger.history import History, Message
from orchestrator.text.messages import SAY_EXACTLY
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import ActionState

_REFUSALS: dict[d.Reason, str] = {
    "unknown_tool": "There is no such tool.",
    "tool_timeout": "The tool did not answer in time.",
    "too_many_rounds": "Not run: too many calls. Answer the user now, from what you have.",
    "turn_cancelled": "The turn was cancelled. The tool was not run.",
    "one_at_a_time": "Not run: another action is open. Call this again once that one is over.",
    "withdrawn": "The call was withdrawn.",
    "session_ended": "The call ended before the tool answered.",
}
_STATES: dict[ActionState, str] = {
    "proposed": "Not done yet: it needs the user's yes. If they agree, call it again unchanged.",
    "confirmed": "The user agreed. It is about to run.",
    "running": "It is running.",
    "executed": "It was done. Do not do it again.",
    "failed": "It was not done, because of an error.",
    "declined": "It was not done: the user said no.",
    "expired": "It was not done: the user did not confirm it in time.",
    "cancelled": "It was not done: it was cancelled.",
    "unknown": "It may or may not have been done. Say so, and do not try it again.",
}
_ANSWER_FIRST = "Not done yet. Answer the user's question. They will then be asked to confirm it."


class ToolRecord(Struct):
    """One call of a tool. `answer` is None while it runs; `result` is the JSON for the model."""

    call: i.ToolCall
    result: str = '{"status":"still running"}'
    failed: bool = False
    answer: d.Reason | None = None
    answered_at: int | None = None
    action: "ActionRecord | None" = None
    """The action that it asked for, which may run long after the call was answered."""


class ActionRecord(Struct, kw_only=True, eq=False):
    """One call of a tool that has side effects. Its `state` changes as the action goes on.

    - `proposed`: the model called it. One action is open at a time, and a new proposal cancels the
      old one.
    - `confirmed`: the user agreed, and the intent is being synced to disk.
    - `running`: an interruption cannot stop it, and replies wait for its outcome.
    - `executed`: the tool returned.
    - `failed`: the tool raised `ToolError`, or the intent could not be stored. It had no effect.
    - `unknown`: the tool raised anything else, outlasted `tool_ms`, or its process died. It is
      never run again by itself.
    - `declined`: the user said no.
    - `expired`: no yes came in `action_expiry_ms`.
    - `cancelled`: its turn was cut, the application flushed or interrupted, or an operator stopped
      it.
    """

    id: int
    """What `Session.confirm` and `decline` take."""
    key: str
    """Its idempotency key, which stays the same in a resumed call."""
    call: i.ToolCall
    """The model's call, with the tool's `name`, its `arguments` as JSON text, and the `read_back`.
    """
    state: ActionState = "proposed"
    """How far it has come."""
    reason: d.Reason = "tool_call"
    """Why it came to that state."""
    result: str = "null"
    """What its tool returned, as JSON text."""
    ran_at: int | None = None
    """When its tool began to run, in microseconds since the call began."""
    changed_at: int = 0
    """When it came to its state."""
    needs_yes: bool = True
    """False if it runs without the user's yes, as `confirm=False` allows."""
    forgotten: bool = False
    """The user has deleted the history, so the model may learn no more than its state."""

    @property
    def pending(self) -> bool:
        """It has yet to run, and can still be stopped."""
        return self.state in ("proposed", "confirmed")

    def report(self) -> dict[str, Any]:
        """The action as `--json` shows it."""
        return {
            "key": self.key,
            "tool": self.call.name,
            "arguments": _parsed(self.call.arguments),
            "state": self.state,
            "reason": self.reason,
            "result": _parsed(self.result),
        }

    def told(self, **more: str) -> str:
        """Its state as the model is told it, in JSON."""
        fields: dict[str, Any] = {"status": self.state, "note": _STATES[self.state], **more}
        if self.state == "executed" and not self.needs_yes:  # A hand-over may be wanted again.
            fields["note"] = "It was done."
        if self.result != "null" and not self.forgotten:
            fields["result"] = _parsed(self.result)
        return msgspec.json.encode(fields).decode()


class ToolBook:
    """A call's open tool calls and all its actions. It keeps their results in the history."""

    def __init__(self, session: str, history: History) -> None:
        self.open_calls: dict[str, ToolRecord] = {}
        self.answered: dict[str, ToolRecord] = {}
        """The calls that the latest input brought to an end."""
        self.actions: dict[int, ActionRecord] = {}
        self._session = session
        self._history = history
        self._results: dict[str, Message] = {}
        self._mentions: dict[int, list[Message]] = {}

    def start(self, call: object, turn: int, *, is_draft: bool = False) -> ToolRecord:
        """The history has nothing of a draft that was given up, or the model would see it fail."""
        if not isinstance(call, i.ToolCall):
            raise LookupError("the log lacks the call")
        record = self.open_calls[call.call] = ToolRecord(call)
        self._results[call.call] = (
            Message("tool") if is_draft else self._history.add_call(turn, call, record.result)
        )
        return record

    def answer(self, decision: d.AnswerTool, cause: Any) -> None:
        record = self.answered[decision.call] = self.open_calls.pop(decision.call)
        record.answer, record.answered_at = decision.reason, decision.t
        message = self._results.pop(decision.call)
        if action := self.actions.get(decision.action):
            record.action = action
            asks = {
                "read_it_back": {SAY_EXACTLY: action.call.read_back},
                "answer_first": {"note": _ANSWER_FIRST},
            }
            record.result = action.told(**asks.get(decision.reason, {}))
            self._mentions.setdefault(action.id, []).append(message)
        elif decision.reason == "tool_result":
            record.result, record.failed = cause.result, cause.failed
        else:
            error = _REFUSALS.get(decision.reason, record.call.problem)
            record.result, record.failed = msgspec.json.encode({"error": error}).decode(), True
        message.text = record.result

    def change(self, decision: d.ActionChanged, cause: Any) -> None:
        if decision.action not in self.actions:
            self._add(decision.action, cause)
        action = self.actions[decision.action]
        action.state, action.reason = decision.state, decision.reason
        action.changed_at = decision.t
        if decision.state == "running":
            action.ran_at = decision.t
        action.needs_yes &= decision.reason != "needs_no_yes"
        if decision.reason == "tool_result":
            action.result = cause.result
        # A cascade's model learns of the change from the history that each request carries.
        for message in self._mentions.get(action.id, ()):
            message.text = action.told()

    def forget(self) -> None:
        for action in self.actions.values():
            action.forgotten = True

    def _add(self, number: int, cause: i.ToolCall | i.ActionRestored) -> None:
        if isinstance(cause, i.ToolCall):
            self.actions[number] = ActionRecord(
                id=number, key=f"{self._session}-{number}", call=cause
            )
            return
        action = ActionRecord(id=number, key=cause.key, call=cause.call, result=cause.result)
        self.actions[number] = action
        self._mentions[number] = self._history.results_of(cause.call)


def _parsed(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):  # It is masked, or an application's own text.
        return text
