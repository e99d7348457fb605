"""A plugin's errors as ours, with no key in them."""

import os
import re
from collections.abc import Mapping
from typing import Any

from livekit.agents import APIConnectionError, APIError, APIStatusError, APITimeoutError

from orchestrator.errors import ServiceError
from orchestrator.providers.network import BAD_KEY, HTTP_FAILURES, retry_after_ms
from orchestrator.providers.network.secrets import HIDDEN, Scrub, scrubber
from turn_events.base import Failure

_SECRET_NAME = re.compile(r"(?i)(key|token|secret|password)(_id)?$")
_SHORTEST_KEY = 8
_LIKE_A_KEY = re.compile(r"\b(?=[A-Za-z_]*\d)\w{20,}", re.ASCII)
_LOST = (1000, 1001, 1006)
"""WebSocket close codes that blame nothing. Plugins give them as a status."""


def plugin_scrubber(settings: Mapping[str, Any]) -> Scrub:
    """Only the plugin knows which key it uses, so all that it may have found are hidden."""
    texts = [it for it in (*os.environ.items(), *settings.items()) if isinstance(it[1], str)]
    keys = [it for name, it in texts if _SECRET_NAME.search(name) and len(it) >= _SHORTEST_KEY]
    url = next((it for it in settings.values() if isinstance(it, str) and "://" in it), None)
    scrub = scrubber(None, url, *keys)
    return lambda text: _LIKE_A_KEY.sub(HIDDEN, scrub(text))


def is_refusal(error: BaseException) -> bool:
    """The service answered with an HTTP error, so the connection to it works."""
    return isinstance(error, APIStatusError) and 400 <= error.status_code < 600


def explained(error: APIError, name: str, scrub: Scrub) -> ServiceError:
    """Of a cause that is not LiveKit's only the type is told: its text may hold the request."""
    status, cause = getattr(error, "status_code", -1), error.__cause__
    detail = BAD_KEY if status == 401 else str(error.message)  # A 401 often quotes part of the key.
    if is_refusal(error):
        detail = f"HTTP {status}: {detail}"
    elif cause:
        detail += f" ({cause.message if isinstance(cause, APIError) else type(cause).__name__})"
    headers = getattr(getattr(cause, "response", cause), "headers", None)
    return ServiceError(
        _failure(error, status),
        scrub(f"{name}: {detail}"),
        retry_after_ms=retry_after_ms(headers or {}),
    )


def _failure(error: APIError, status: int) -> Failure:
    if isinstance(error, APITimeoutError):
        return "timeout"
    if isinstance(error, APIConnectionError) or status in _LOST:
        return "connection"
    if str(error.message).startswith("no audio frames"):
        return "no_audio"
    return HTTP_FAILURES.get(status, "service")
