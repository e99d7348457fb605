"""What the local models share: saying why one could not be loaded."""

from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.errors import ConfigError
from orchestrator.providers.network.secrets import scrubber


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
