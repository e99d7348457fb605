"""Finds what makes a plugin, by its name."""

import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

from orchestrator.errors import ConfigError

Maker = Callable[..., Any]

_NAME = re.compile(r"[a-z][\w-]*(\.[A-Za-z]\w*)*", re.ASCII)


def find_maker(plugin: object, kind: type) -> Maker:
    """`plugin` is a class, a function, or a name: `openai`, or `openai.LLM.with_azure`."""
    if isinstance(plugin, str) and _NAME.fullmatch(plugin):
        return _named(plugin, kind)
    if callable(plugin):
        return plugin
    if isinstance(plugin, kind):
        raise ConfigError(
            "give the plugin's class and its settings, not an instance: "
            "one that has been closed cannot serve the next call"
        )
    raise ConfigError('plugin must be a name such as "openai", a class, or a function')


def _named(name: str, kind: type) -> Maker:
    package, *path = name.split(".")
    module = f"livekit.plugins.{package.replace('-', '_')}"
    try:
        found: list[Any] = [import_module(module)]
    except ModuleNotFoundError as error:
        if error.name not in (module, "livekit.plugins"):
            raise
        wanted = f"livekit-plugins-{package.replace('_', '-')}"
        raise ConfigError(f"the plugin {package} is not installed: pip install {wanted}") from None
    for attribute in path or [kind.__name__]:
        found.append(getattr(found[-1], attribute, None))
    # Only such a class or a method of it: a bot file must not be able to call anything else.
    maker: Maker = found[-1]
    if not (callable(maker) and any(_is_class(it, kind) for it in found[-2:])):
        raise ConfigError(f"{name} is no {kind.__name__} of LiveKit's")
    return maker


def _is_class(found: object, kind: type) -> bool:
    return isinstance(found, type) and issubclass(found, kind)
