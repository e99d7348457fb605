"""What a service's inputs, errors, numbers and text must become before a log can hold them."""

import logging
from collections.abc import Container
from typing import TypeVar

from msgspec.structs import replace

from orchestrator.errors import ServiceError
from turn_events import inputs as i
from turn_events.base import MAX_COUNT, Failure, Input
from turn_events.codec import EVENT_TYPES

logger = logging.getLogger("orchestrator")

T = TypeVar("T", bound=Input)

_OWN = (
    i.SessionStarted,
    i.SessionEnded,
    i.Timer,
    i.Stall,
    i.Claimed,
    i.ActionRestored,
    i.Changed,
    i.KeysWanted,
    i.ContextAdded,
    i.LeftOut,
    i.Summarized,
)
_OUTSIDE = {kind for kind in EVENT_TYPES.values() if issubclass(kind, Input) and kind not in _OWN}


def accepted(event: T, source: str, kinds: Container[type] = _OUTSIDE) -> T:
    """Every input that users' code made comes through here, or is built anew from its fields.

    The result is a copy, since it will be stamped and its maker may use the original again.
    Raises `TypeError` for any other class: the core and the log know an input by its exact class.
    """
    if type(event) not in kinds:
        given = (
            f"the class {event.__name__}"
            if isinstance(event, type)
            else f"a {type(event).__name__}"
        )
        raise TypeError(
            f"{source} cannot give {given}: it must be one of the inputs in "
            "turn_events that are meant for it, and not a subclass"
        )
    return replace(event)


def diagnose(error: Exception, service: str) -> tuple[Failure, str]:
    """What to log of an error. Only its type, unless it is ours: its text may hold a secret."""
    if isinstance(error, ServiceError):
        return error.failure, storable(str(error))
    logger.error("the %s failed", service, exc_info=error)
    failure: Failure = "connection" if isinstance(error, OSError) else "service"
    return failure, f"the {service} raised {type(error).__name__}"


def as_service_error(error: Exception, service: str) -> ServiceError:
    """The same, as an error."""
    failure, detail = diagnose(error, service)
    return (
        error.reworded(detail) if isinstance(error, ServiceError) else ServiceError(failure, detail)
    )


def countable(number: float) -> int:
    """The nearest number that a log can hold as a count."""
    return round(min(max(number, 0), MAX_COUNT))


def as_bytes(samples: bytes) -> bytes:
    """Audio in any buffer, such as an array, that its owner may fill again. Else `TypeError`."""
    return samples if type(samples) is bytes else memoryview(samples).tobytes()


def storable(text: str) -> str:
    """Text with its lone surrogates, which UTF-8 cannot hold, replaced."""
    return text if text.isascii() else text.encode(errors="replace").decode()
