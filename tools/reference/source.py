"""The source, read and not imported, so that no page depends on which extras are installed."""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import griffe

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("orchestrator", "turn_events")
_ARITHMETIC = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop, ast.Constant)
_LONGEST_VALUE = 40


@cache
def source() -> griffe.ModulesCollection:
    loader = griffe.GriffeLoader(search_paths=[ROOT, ROOT / "events"], allow_inspection=False)
    for package in PACKAGES:
        loader.load(package, try_relative_path=False)
    return loader.modules_collection


def modules(parent: griffe.Module | None = None) -> Iterator[griffe.Module]:
    children = parent.members.values() if parent else (source()[it] for it in PACKAGES)
    for module in sorted(children, key=lambda it: it.name):
        if not module.is_alias and module.is_module:
            yield module
            yield from modules(module)


def defined(path: str) -> griffe.Object:
    """What a dotted name stands for, wherever it was imported from."""
    found = source()[path]
    if found.is_module and found.name in found.members:  # As with `testing.voice.voice`.
        found = found[found.name]
    return found.final_target if found.is_alias else found


def exports(module: griffe.Module) -> list[str]:
    """Its `__all__`, or for a lazy package what it imports for type checkers."""
    if module.exports:
        return list(map(str, module.exports))
    return [name for name, it in module.members.items() if it.is_alias and not it.runtime]


def docstring(of: griffe.Object) -> str:
    return of.docstring.value if of.docstring else ""


def value(expression: str | griffe.Expr) -> str:
    """As written, but with the values of our own short constants in place of their names."""
    if isinstance(expression, griffe.ExprName | griffe.ExprAttribute):
        return _constant(expression.canonical_path) or str(expression)
    if isinstance(expression, griffe.ExprBinOp):
        parts = expression.iterate(flat=False)
        text = "".join(it if isinstance(it, str) else f"({value(it)})" for it in parts)
        tree = ast.parse(text, mode="eval")
        if all(isinstance(node, _ARITHMETIC) for node in ast.walk(tree)):
            return repr(eval(compile(tree, "<constant>", "eval")))
    return str(expression)


def _constant(path: str) -> str | None:
    try:
        found = defined(path)
    except (KeyError, griffe.AliasResolutionError):
        return None
    if not isinstance(found, griffe.Attribute) or found.value is None:
        return None
    text = value(found.value)
    return text if len(text) <= _LONGEST_VALUE else None
