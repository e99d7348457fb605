"""What all events share."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

FORMAT = 1

Words = Annotated[str, Meta(title="words")]
"""Text that a person or a model wrote. A masked export hides every field of this type."""

MAX_COUNT = 2**53
"""Past this, a reader that holds JSON's numbers as floats would lose digits."""

Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Probability = Annotated[float, Meta(ge=0, le=1)]
Rate = Annotated[int, Meta(ge=1000, le=384_000)]

Purpose = Literal["chat", "search", "action"]
Outcome = Literal["completed", "interrupted", "flushed", "silent", "timed_out", "failed"]
Failure = Literal["timeout", "connection", "auth", "malformed", "service", "no_audio", "vetoed"]
Route = Literal["retry", "text", "person"]
Notice = Literal[
    "waiting",
    "idle",
    "timeout",
    "rephrase",
    "trouble",
    "text",
    "person",
    "refused",
    "unheard",
    "go_ahead",
    "yes_or_no",
    "goodbye",
    "done",
    "in_doubt",
]
ActionState = Literal[
    "proposed",
    "confirmed",
    "running",
    "executed",
    "failed",
    "declined",
    "expired",
    "cancelled",
    "unknown",
]
Answer = Literal["yes", "no", "other", "unclear", "yes_and_question"]
Claim = Literal["ours", "stopped", "taken", "failed"]
Admission = Literal["VOICE_READY", "TEXT_ONLY", "BLOCKED"]


class Event(Struct, kw_only=True, omit_defaults=True, gc=False, tag_field="type"):
    """`seq` counts from 0 and `t` is microseconds since the start. The dispatcher sets both."""

    seq: int = -1
    t: int = -1


class Input(Event):
    """Something that happened."""


class Unknown(Event, tag="unknown"):
    """An event that this version cannot read: its stored type, and the whole of it as JSON."""

    name: str
    json: Words


def type_name(event: Event | type[Event]) -> str:
    """The `type` under which an event is stored."""
    return str(event.__struct_config__.tag)
