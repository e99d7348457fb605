"""What the local models share: saying why one could not be loaded, and running off the loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from anyio.lowlevel import RunVar

from orchestrator.errors import ConfigError
from orchestrator.providers.network.secrets import scrubber

A = TypeVar("A")
R = TypeVar("R")


class Worker:
    """Runs one job at a time in a thread.

    A cancelled job that has not begun never runs. One that has begun is abandoned to its thread.
    """

    def __init__(self) -> None:
        # A model may outlast an event loop, which a limiter cannot.
        self._limiter = RunVar[CapacityLimiter]("limiter")

    async def run(self, job: Callable[[A], R], given: A) -> R:
        if (limiter := self._limiter.get(None)) is None:
            self._limiter.set(limiter := CapacityLimiter(1))
        return await to_thread.run_sync(job, given, abandon_on_cancel=True, limiter=limiter)


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """The hub's own messages run to many lines, and quote URLs."""
    try:
        yield
    except Exception as error:
        raise ConfigError(
            f"{name} is not on this disk, and could not be fetched from huggingface.co "
            f"({type(error).__name__}): check the name and the network"
        ) from None


@contextmanager
def loading(name: str, kind: str) -> Iterator[None]:
    """The model libraries have no common error type for a bad file."""
    try:
        yield
    except ConfigError:
        raise
    except Exception as error:
        cause = scrubber()(f"{type(error).__name__}: {error}")
        raise ConfigError(f"{name} cannot be loaded as a {kind} ({cause})") from None
