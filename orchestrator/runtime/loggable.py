"""What a service's errors, numbers and text must become before a log can hold them."""

import logging

from orchestrator.errors import ServiceError
from turn_events.base import MAX_COUNT, Failure

logger = logging.getLogger("orchestrator")


def diagnose(error: Exception, service: str) -> tuple[Failure, str]:
    """What to log of an error. Only its type, unless it is ours: its text may hold a secret."""
    if isinstance(error, ServiceError):
        return error.failure, storable(str(error))
    logger.error("the %s failed", service, exc_info=error)
    failure: Failure = "connection" if isinstance(error, OSError) else "service"
    return failure, f"the {service} raised {type(error).__name__}"


def countable(number: float) -> int:
    """The nearest number that a log can hold as a count."""
    return round(min(max(number, 0), MAX_COUNT))


def as_bytes(samples: bytes) -> bytes:
    """Audio in any buffer, such as an array, that its owner may fill again. Else `TypeError`."""
    return samples if type(samples) is bytes else memoryview(samples).tobytes()


def storable(text: str) -> str:
    """Text with its lone surrogates, which UTF-8 cannot hold, replaced."""
    return text if text.isascii() else text.encode(errors="replace").decode()
