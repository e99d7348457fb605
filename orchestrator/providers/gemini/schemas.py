"""Tools' parameters, from JSON Schema to Gemini's subset of OpenAPI, and their arguments back."""

from contextlib import suppress
from typing import Any

import msgspec

from orchestrator.errors import blaming
from orchestrator.providers.network.messages import UNREADABLE, Json, merged, to_json
from turn_events.inputs import ToolDeclaration

MAX_SCHEMA_NODES = 10_000
"""The parts in a tool's schema for Gemini, once its references are inlined."""

# The service closes the connection over a keyword that it does not know.
_PLAIN_KEYWORDS = {
    "default",
    "description",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "nullable",
    "pattern",
    "required",
}
_IN_WORDS = {
    "format": "Format: {}.",
    "exclusiveMinimum": "Above {}.",
    "exclusiveMaximum": "Below {}.",
    "multipleOf": "A multiple of {}.",
}
_AS_TEXT = "A JSON object, written as a string."


def parameters_of(tool: ToolDeclaration) -> Json:
    """Live models ignore `parametersJsonSchema`, and then call the tool with no arguments."""
    place = f"tool {tool.name}: its parameters cannot be declared to Gemini"
    with blaming(place, *UNREADABLE, LookupError, TypeError):
        schema = msgspec.json.decode(tool.parameters, type=Json)
        parameters = _Translator(schema).translate(schema, ())
        return _maps_as_text(parameters) if parameters.get("properties") else {}


def restored(value: Any, declared: Json) -> Any:
    """Arguments as the tool takes them. What does not fit is left for the tool to refuse."""
    for option in declared.get("anyOf", ()):
        value = restored(value, option)
    if isinstance(value, dict) and (fields := declared.get("properties")):
        return {name: restored(each, fields.get(name, {})) for name, each in value.items()}
    if isinstance(value, list) and "items" in declared:
        return [restored(each, declared["items"]) for each in value]
    if isinstance(value, str) and str(declared.get("description")).endswith(_AS_TEXT):
        with suppress(*UNREADABLE):
            return msgspec.json.decode(value, type=dict)
    return value


def _maps_as_text(schema: Json) -> Json:
    """An object that declares no fields would always arrive empty."""
    if schema.get("type") == "OBJECT" and not schema.keys() & {"properties", "anyOf"}:
        kept = {key: schema[key] for key in ("description", "nullable") if key in schema}
        return _noted(kept | {"type": "STRING"}, _AS_TEXT)
    out = dict(schema)
    if "properties" in schema:
        out["properties"] = {name: _maps_as_text(it) for name, it in schema["properties"].items()}
    elif "anyOf" in schema:
        out["anyOf"] = [_maps_as_text(option) for option in schema["anyOf"]]
    if "items" in schema:
        out["items"] = _maps_as_text(schema["items"])
    return out


class _Translator:
    """The service has no references. What else it has no keyword for goes into descriptions."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._nodes = 0

    def translate(self, schema: object, within: tuple[str, ...]) -> Json:
        self._nodes += 1
        if self._nodes > MAX_SCHEMA_NODES:
            raise ValueError(f"the schema has over {MAX_SCHEMA_NODES} parts")
        if not isinstance(schema, dict):
            return {}
        own = self._keywords(schema, within)
        if reference := schema.get("$ref"):
            return _over(self._referred(str(reference), within), own)
        for part in schema.get("allOf", ()):
            own = _over(self.translate(part, within), own)
        options = schema.get("anyOf") or schema.get("oneOf") or ()
        if isinstance(kinds := schema.get("type"), list):
            options = [{"type": kind} for kind in kinds]
        return _over(_union([self.translate(option, within) for option in options]), own)

    def _keywords(self, schema: Json, within: tuple[str, ...]) -> Json:
        out = {k: v for k, v in schema.items() if k in _PLAIN_KEYWORDS and v is not None}
        notes = [words.format(schema[key]) for key, words in _IN_WORDS.items() if key in schema]
        if isinstance(kind := schema.get("type"), str):
            out["type"] = kind.upper()
        if properties := dict(schema.get("properties", {})):
            out["properties"] = {k: self.translate(v, within) for k, v in properties.items()}
        elif values := self.translate(schema.get("additionalProperties"), within):
            notes.append(f"Each value is {to_json(values)}.")
        if places := [self.translate(each, within) for each in schema.get("prefixItems", ())]:
            rest = self.translate(schema.get("items"), within)
            out["items"] = _union([*places, rest] if rest else places)
            notes.append(f"In order: {', '.join(it.get('type', 'any').lower() for it in places)}.")
        elif "items" in schema or kind == "array":
            out["items"] = self.translate(schema.get("items"), within)
        choices = [schema["const"]] if "const" in schema else schema.get("enum")
        return _noted(_with_choices(out, choices), *notes)

    def _referred(self, reference: str, within: tuple[str, ...]) -> Json:
        if reference in within:
            return {"type": "OBJECT"}  # A type that holds itself is spelt out once.
        target: Any = self._root
        for step in reference.split("/")[1:]:
            if step not in target:
                raise ValueError(f"{reference} is not defined in the schema")
            target = target[step]
        return self.translate(target, (*within, reference))


def _noted(schema: Json, *notes: str) -> Json:
    text = " ".join(filter(None, (schema.get("description"), *notes)))
    return schema | {"description": text} if text else schema


def _over(inner: Json, own: Json) -> Json:
    """`own` over `inner`, with the descriptions of both."""
    return merged(inner, _noted(own, inner.get("description", "")))


def _union(options: list[Json]) -> Json:
    kept = list({to_json(it): it for it in options if it.get("type") != "NULL"}.values())
    nullable = {"nullable": True} if any(it.get("type") == "NULL" for it in options) else {}
    return ({"anyOf": kept} if len(kept) > 1 else kept[0] if kept else {}) | nullable


def _with_choices(schema: Json, values: list[Any] | None) -> Json:
    """Only strings that are not empty can be an `enum`."""
    if not (values := [value for value in values or () if value is not None]):
        return schema
    if all(isinstance(value, str) and value for value in values):
        return schema | {"type": "STRING", "enum": values}
    kind = {bool: "BOOLEAN", int: "INTEGER", float: "NUMBER"}.get(type(values[0]), "STRING")
    return _noted({"type": kind} | schema, f"One of {to_json(values)}.")
