"""The errors that an application meets. The log's is `turn_events.LogError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import get_args

from turn_events.base import Failure


class ServiceError(Exception):
    """A service failed. The message is logged, so it must hold no secret.

    `final` forbids a retry, as when the request may already have had an effect.
    """

    def __init__(self, failure: Failure, detail: str, *, final: bool = False) -> None:
        if failure not in get_args(Failure):
            raise ValueError(f"failure is one of {', '.join(get_args(Failure))}")
        super().__init__(detail)
        self.failure: Failure = failure
        self.final = final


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


class SessionClosed(RuntimeError):
    """The session is not open: it was not entered yet, has been left, or broke down."""


class FellBehind(Exception):
    """A reader of `Session.events()` left too many unread, and has missed what followed."""


class ToolError(Exception):
    """Raised by a tool that failed and had no effect. The message may go to the model."""
