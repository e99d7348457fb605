"""The errors that an application meets. The log's is `turn_events.LogError`."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import get_args

from turn_events.base import MAX_COUNT, Failure


class ServiceError(Exception):
    """A service failed. The message is logged, so it must hold no secret.

    `final` forbids a retry, as when the request may already have had an effect.
    `retry_after_ms` is how long the service asked to be left alone, if it did.
    """

    def __init__(
        self,
        failure: Failure,
        detail: str,
        *,
        final: bool = False,
        retry_after_ms: int | None = None,
    ) -> None:
        if failure not in get_args(Failure):
            raise ValueError(f"failure is one of {', '.join(get_args(Failure))}")
        if retry_after_ms is not None and not 0 <= retry_after_ms <= MAX_COUNT:
            raise ValueError(f"retry_after_ms is from 0 to {MAX_COUNT}")
        super().__init__(detail)
        self.failure: Failure = failure
        self.final = final
        self.retry_after_ms = None if retry_after_ms is None else round(retry_after_ms)

    def reworded(self, detail: str) -> "ServiceError":
        """A new error that differs only in its message."""
        return ServiceError(
            self.failure, detail, final=self.final, retry_after_ms=self.retry_after_ms
        )


class ConfigError(ValueError):
    """A bot, a sheet or a setting is wrong. The message names the place and the cause."""


@contextmanager
def blaming(place: object, *kinds: type[Exception]) -> Iterator[None]:
    """Turn a `ConfigError`, or an error of these kinds, into one that begins with `place`."""
    caught: tuple[type[Exception], ...] = (ConfigError, *kinds)
    try:
        yield
    except caught as error:
        raise ConfigError(f"{place}: {error}") from None


def check_takes(setting: str, function: Callable[..., object] | None, *names: str) -> None:
    """Refuse now a function that would fail in the first call. None is no function."""
    try:
        if function is not None:
            with suppress(ValueError):  # A built-in may have no signature.
                inspect.signature(function).bind(*names)
    except TypeError:
        raise ConfigError(f"`{setting}` must be a function of ({', '.join(names)})") from None


class SessionClosed(RuntimeError):
    """The session is not open: it was not entered yet, has been left, or broke down."""


class FellBehind(Exception):
    """A reader of `Session.events()` left too many unread, and has missed what followed."""


class ToolError(Exception):
    """Raised by a tool that failed and had no effect. The message may go to the model."""
