"""The conversation as the user heard it."""

from typing import Literal

from msgspec import Struct

from turn_events.inputs import ToolCall


class Message(Struct, omit_defaults=True):
    """One entry of the history.

    An assistant's message is speech or `calls`; `cut` marks speech that was heard only in part.
    A tool's message holds the JSON result of `call`, and directly follows the one that called it.
    """

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    cut: bool = False
    calls: tuple[ToolCall, ...] = ()
    call: str = ""
