"""Optional dependencies."""

from importlib.util import find_spec

from orchestrator.errors import ConfigError


def need_extra(extra: str, purpose: str, *modules: str) -> None:
    """Say how to install an extra, if any of its top-level modules is missing."""
    if not all(map(find_spec, modules)):
        raise ConfigError(f'{purpose} needs an extra: pip install ".[{extra}]"')
