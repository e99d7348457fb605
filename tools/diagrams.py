"""State diagrams, drawn from the tables that the core runs on."""

import ast
import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from itertools import pairwise

from orchestrator import core
from orchestrator.core.machine import Table


def tables() -> dict[Table[str], str]:
    """Every table of the core with the docstring under it, so a new one needs no listing."""
    found = {}
    for info in pkgutil.walk_packages(core.__path__, f"{core.__name__}."):
        module = importlib.import_module(info.name)
        for node, below in pairwise([*ast.parse(inspect.getsource(module)).body, ast.Pass()]):
            name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else ""
            if isinstance(table := getattr(module, name, None), Table):
                found[table] = ast.literal_eval(below.value) if isinstance(below, ast.Expr) else ""
    return dict(sorted(found.items(), key=lambda item: item[0].name))


def diagram(table: Table[str]) -> Iterator[str]:
    """Mermaid lines. A trigger that leaves the phase as it is has no arrow."""
    yield "stateDiagram-v2"
    yield f"    [*] --> {next(iter(table.moves))}"
    for phase, moves in table.moves.items():
        for target in dict.fromkeys(it for it in moves.values() if it != phase):
            triggers = ", ".join(trigger for trigger, to in moves.items() if to == target)
            yield f"    {phase} --> {target}: {triggers}"
