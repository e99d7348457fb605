"""State diagrams, drawn from the tables that the core runs on."""

from collections.abc import Iterator
from importlib import import_module

from orchestrator.core.machine import Table
from tools.reference.markdown import fenced, prose
from tools.reference.source import docstring, modules, source

INTRO = """\
Each diagram is drawn from a table that the core runs on, so the core can make no other move. An
arrow's label is what triggers it. A trigger that leaves the phase as it is has no arrow."""


def page() -> Iterator[str]:
    yield from ("# States", "", INTRO)
    for table, meaning in tables().items():
        yield from ("", f"## {table.name}")
        yield from prose(meaning)
        yield from fenced("mermaid", *_diagram(table))


def tables() -> dict[Table[str], str]:
    """Every table of the core with the docstring under it, so a new one needs no listing."""
    found = {}
    for module in modules(source()["orchestrator.core"]):
        for name, table in vars(import_module(module.path)).items():
            if isinstance(table, Table) and not module[name].is_alias:
                found[table] = docstring(module[name])
    return dict(sorted(found.items(), key=lambda item: item[0].name))


def _diagram(table: Table[str]) -> Iterator[str]:
    yield "stateDiagram-v2"
    yield f"    [*] --> {next(iter(table.moves))}"
    for phase, moves in table.moves.items():
        for target in dict.fromkeys(it for it in moves.values() if it != phase):
            triggers = ", ".join(trigger for trigger, to in moves.items() if to == target)
            yield f"    {phase} --> {target}: {triggers}"
