"""What the JSON protocols of all providers share."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from orchestrator.errors import ServiceError
from orchestrator.runtime.ports import Samples
from turn_events.base import Failure, Input
from turn_events.inputs import Fault

K = TypeVar("K")
V = TypeVar("V")

Json = dict[str, Any]
Cause = tuple[Failure, str]
Meaning = list[Input | Samples | str]
"""What a frame means, in order. A `str` is a frame to send in answer."""

UNREADABLE = (msgspec.MsgspecError, ValueError, RecursionError)
"""What reading bad JSON raises."""


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def arguments_text(arguments: Mapping[str, object] | str) -> str:
    """A tool call's arguments, which may be an object or may already be text."""
    return arguments if isinstance(arguments, str) else to_json(arguments)


def as_json(text: str) -> str:
    """`text` if it is JSON, or else a JSON string that holds it."""
    try:
        msgspec.json.decode(text)
    except UNREADABLE:
        return to_json(text)
    return text


def merged(base: Mapping[str, Any], extra: Mapping[str, Any], *, drop_none: bool = False) -> Json:
    """`extra` over `base`, at every depth. With `drop_none`, a `None` removes its key."""
    out = dict(base)
    for key, value in extra.items():
        if value is None and drop_none:
            out.pop(key, None)
        elif isinstance(value, dict) and isinstance(base.get(key), dict):
            out[key] = merged(base[key], value, drop_none=drop_none)
        else:
            out[key] = value
    return out


def remember(recent: dict[K, V], key: K, value: V, most: int) -> V:
    """Add to a table that holds only its latest entries."""
    recent[key] = value
    if len(recent) > most:
        del recent[next(iter(recent))]
    return value


def decoded(decoder: msgspec.json.Decoder[V], document: str | bytes, what: str) -> V:
    """For a stream that cannot go on after an unreadable document."""
    try:
        return decoder.decode(document)
    except UNREADABLE as error:
        raise ServiceError("malformed", f"unreadable {what}: {_why(error)}") from None


def unreadable(provider: str, error: Exception) -> Fault:
    """For a call that goes on after an unreadable frame."""
    return Fault("frame", f"unreadable {provider} frame: {_why(error)}")


def _why(error: Exception) -> str:
    """msgspec names places and types, never values."""
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, UnicodeError):
        return "it is not UTF-8"
    return str(error) if isinstance(error, msgspec.MsgspecError) else type(error).__name__
