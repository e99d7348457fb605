"""How a package exports names whose modules are slow to import, or need an extra."""

import sys
from collections.abc import Callable
from importlib import import_module


def lazy_exports(
    package: str, homes: dict[str, str]
) -> tuple[list[str], Callable[[str], object], Callable[[], list[str]]]:
    """The package's `__all__`, `__getattr__` and `__dir__`. `homes` gives each name's submodule.

    Import the same names under `TYPE_CHECKING`, and call this in the `else`: a type checker that
    saw a `__getattr__` would accept any name.
    """

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return list(homes), load, lambda: [*vars(sys.modules[package]), *homes]
