"""What the JSON protocols of all providers share."""

from collections.abc import Mapping
from typing import Any

import msgspec

from turn_events.inputs import Fault

Json = dict[str, Any]

UNREADABLE = (msgspec.MsgspecError, ValueError, RecursionError)
"""What reading bad JSON raises."""


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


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


def unreadable(provider: str, error: Exception) -> Fault:
    """Say what was wrong with a frame. msgspec names places and types, never values."""
    if isinstance(error, RecursionError):
        why = "it is nested too deeply"
    elif isinstance(error, UnicodeError):
        why = "it is not UTF-8"
    else:
        why = str(error) if isinstance(error, msgspec.MsgspecError) else type(error).__name__
    return Fault("frame", f"unreadable {provider} frame: {why}")
