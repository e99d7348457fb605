"""The rules that keep the core easy to change."""

import ast
from pathlib import Path

import pytest

from orchestrator import core
from orchestrator.core.machine import IllegalMove
from orchestrator.core.state import State
from tests.core.harness import CASCADE
from tools.reference.states import tables

ROOT = Path(core.__file__).parent
SOURCES = {it.relative_to(ROOT).as_posix(): it.read_text("utf-8") for it in ROOT.rglob("*.py")}
MUTATORS = {"append", "extend", "insert", "pop", "popleft", "remove", "clear", "add", "update"}
# `step` keeps the clock, and stamps what it hands out.
STEPS_OWN = {"now", "wake", "decisions", "seq", "t", "cause", "due"}


def declared(tree):
    classes = [it for it in ast.walk(tree) if isinstance(it, ast.ClassDef)]
    return {it.target.id for kind in classes for it in kind.body if isinstance(it, ast.AnnAssign)}


def written(tree):
    """Each attribute that is assigned, or whose container is changed."""
    for node in ast.walk(tree):
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            target = node.value if isinstance(node, ast.Subscript) else node
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in MUTATORS:
            target = node.func.value
        else:
            continue
        if isinstance(target, ast.Attribute):
            yield target


def foreign_writes(name, source):
    tree = ast.parse(source)
    own = declared(tree) | (STEPS_OWN if name == "step.py" else set())
    # The same name may be declared twice, so the way to the field must not be another machine.
    machines = {it.attr for it in written(ast.parse(SOURCES["state.py"]))} - STEPS_OWN
    for target in written(tree):
        holder = ast.unparse(target.value).split(".")[-1]
        if name == "state.py" and holder == "self":
            continue
        if target.attr not in own or holder in machines:
            yield ast.unparse(target)


ALLOWED = {
    "machine.py": {"self.name", "self.moves", "self.state.timed"},  # Its constructors.
    "attribution/by_timing.py": {"owner.steady"},  # An answer that it is about to return.
}


@pytest.mark.parametrize("name", sorted(SOURCES))
def test_a_field_is_written_only_by_the_module_that_declares_it(name):
    assert set(foreign_writes(name, SOURCES[name])) == ALLOWED.get(name, set())


@pytest.mark.parametrize(
    "line",
    ["turn.fate = 'cut'", "state.turns.current.pop()", "del state.tool_calls.open[call]"],
)
def test_a_write_to_another_machine_is_noticed(line):
    assert list(foreign_writes("floor.py", line))


def test_a_write_to_another_machines_field_of_the_same_name_is_noticed():
    source = SOURCES["playback.py"] + "\nstate.call.phase = 'open'"
    assert list(foreign_writes("playback.py", source)) == ["state.call.phase"]


@pytest.mark.parametrize("table", list(tables()), ids=lambda table: table.name)
def test_a_table_reaches_each_of_its_phases_and_no_other(table):
    reached = [next(iter(table.moves))]
    for phase in reached:
        reached += set(table.moves[phase].values()) - set(reached)
    assert sorted(reached) == sorted(table.moves)
    assert [phase for phase in reached if f"`{phase}`" not in tables()[table]] == []
    with pytest.raises(IllegalMove, match="`fly` cannot happen in"):
        table.after(reached[0], "fly")


def test_step_calls_every_machine_that_can_advance():
    """Their order matters, so `step._advance` lists them."""
    able = [name for name, it in vars(State(CASCADE)).items() if hasattr(it, "advance")]
    assert able
    assert [name for name in able if f"state.{name}.advance()" not in SOURCES["step.py"]] == []
