"""State diagrams, drawn from the tables that the core runs on."""

import importlib
import pkgutil
from collections.abc import Iterator

from orchestrator import core
from orchestrator.core.machine import Table


def tables() -> list[Table[str]]:
    """Every table of the core, so that a new one is drawn without being listed."""
    modules = pkgutil.walk_packages(core.__path__, f"{core.__name__}.")
    values = (
        it for module in modules for it in vars(importlib.import_module(module.name)).values()
    )
    return sorted({it for it in values if isinstance(it, Table)}, key=lambda table: table.name)


def diagram(table: Table[str]) -> Iterator[str]:
    """Mermaid lines. A trigger that leaves the phase as it is has no arrow."""
    yield "stateDiagram-v2"
    yield f"    [*] --> {next(iter(table.moves))}"
    for phase, moves in table.moves.items():
        for target in dict.fromkeys(it for it in moves.values() if it != phase):
            triggers = ", ".join(trigger for trigger, to in moves.items() if to == target)
            yield f"    {phase} --> {target}: {triggers}"
