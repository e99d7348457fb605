"""Telling a model what was said and done before its connection began."""

from collections.abc import Sequence

from orchestrator.ledger.history import Message, with_short_results
from orchestrator.runtime.ports import ToolAnswer
from turn_events.inputs import ToolCall

CUT_MARK = "…"
NOTE_START, NOTE_END = "[Note from the app, not the user] ", " [End of note]"
MAX_SEEDED_CHARS = 100_000
"""A new realtime connection is given the latest history, up to this many characters."""
# Only so many of the latest calls can still be answered late.
_MAY_BE_OPEN = 64


def heard_text(message: Message) -> str:
    return message.text + CUT_MARK if message.cut else message.text


def marked(note: str) -> str:
    """The application's words, for an API that can take them only in a turn of the user's."""
    return f"{NOTE_START}{note}{NOTE_END}"


def unmarked(text: str) -> str:
    return text.replace(NOTE_START, "").replace(NOTE_END, "")


def with_marked_notes(history: Sequence[Message]) -> list[Message]:
    return [Message("user", marked(it.text)) if it.role == "system" else it for it in history]


def recent(history: Sequence[Message]) -> Sequence[Message]:
    """The latest messages that fit a model's context, with no result parted from its call."""
    if sum(len(message.text) for message in history) > MAX_SEEDED_CHARS:
        history = with_short_results(history, MAX_SEEDED_CHARS)
    start, chars = len(history), 0
    for index in reversed(range(len(history))):
        message = history[index]
        chars += len(message.text) + sum(len(call.arguments) for call in message.calls)
        if chars > MAX_SEEDED_CHARS:
            break
        if message.role != "tool":
            start = index
    return history[start:]


def call_note(call: ToolCall) -> str:
    return f"[Tool call {call.call}: {call.name} {call.arguments}]"


def result_note(call: str, name: str, result: str) -> str:
    return f"[Result of tool call {call}, {name}: {result}]"


class KnownCalls:
    """What the model on one connection knows of tool calls."""

    def __init__(self, seeded: Sequence[Message] = ()) -> None:
        self.made: set[str] = set()
        """The unanswered calls of this connection. Only they can be answered by their ids."""
        results = [(each.call, each.text) for each in seeded if each.role == "tool"]
        self._results = dict(results[-_MAY_BE_OPEN:])

    def late_note(self, answer: ToolAnswer) -> str:
        """An earlier connection's result as plain text, or none if it came with the history."""
        if self._results.get(answer.call) == answer.result:
            return ""
        return result_note(answer.call, answer.name, answer.result)
