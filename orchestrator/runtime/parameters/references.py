"""A schema as models take it best: with its references written out."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from orchestrator.runtime.parameters import Schema

MAX_PARTS = 5000
"""The parts of a tool's schema, with its references written out. More raises `ConfigError`."""

_MAPS = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
_SCHEMAS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}
# A discriminator would point at definitions that are gone.
_DROPPED = {"$defs", "definitions", "discriminator", "$schema", "$id", "$comment"}


def written_out(root: Schema) -> Schema:
    """Only a type that holds itself is left as a `$ref`. Raises `ValueError` for a remote one."""
    kept: Schema = {}
    names: dict[str, str] = {}
    parts = 0

    def inline(node: Any, within: tuple[str, ...]) -> Any:
        nonlocal parts
        if (parts := parts + 1) > MAX_PARTS:
            raise ValueError(f"the schema has over {MAX_PARTS} parts")
        if not isinstance(node, dict):
            return node
        if node.keys() & {"$dynamicRef", "$recursiveRef"}:
            raise ValueError("dynamic references are not supported; use $ref")
        node = _with_parts(node, lambda part: inline(part, within))
        if node.get("type") == "array":  # OpenAI insists.
            node.setdefault("items", {})
        if (reference := node.pop("$ref", None)) is None:
            return node
        target = _target(root, reference)
        if reference not in within:
            return inline(target, (*within, reference)) | node
        if reference not in names:
            name = reference.rpartition("/")[2]
            is_free = name.isidentifier() and name not in names.values()
            names[reference] = name if is_free else f"type-{len(names)}"
            kept[names[reference]] = inline(target, (reference,))
        return {"$ref": f"#/$defs/{names[reference]}"} | node

    schema: Schema = inline(root, ())
    return schema | {"$defs": kept} if kept else schema


def _with_parts(node: Schema, change: Callable[[Any], Any]) -> Schema:
    """A copy with each schema in it changed. A `default` or a property's name is only data."""
    out = {key: value for key, value in node.items() if key not in _DROPPED}
    for key, value in node.items():
        if key in _MAPS:
            out[key] = {name: change(part) for name, part in value.items()}
        elif key in _SCHEMAS:
            out[key] = [*map(change, value)] if isinstance(value, list) else change(value)
    return out


def _target(root: Schema, reference: str) -> Schema:
    start, *steps = unquote(reference).split("/")
    if start != "#":
        raise ValueError(f"a $ref must point into the schema, as #/$defs/Name does: {reference!r}")
    target: Any = root
    try:
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
    except (LookupError, TypeError, ValueError):
        raise ValueError(f"{reference!r} is not defined in the schema") from None
    return target if isinstance(target, dict) else {}
