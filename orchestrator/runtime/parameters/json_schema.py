"""Parameters from a JSON Schema, checked by `jsonschema`."""

from collections.abc import Iterator
from typing import Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from msgspec import json
from referencing import Registry

from orchestrator.runtime.parameters import (
    KEY,
    Arguments,
    Schema,
    canonical,
    refusal,
    unknown_key,
    with_whole_numbers,
)
from orchestrator.runtime.parameters.references import written_out

PATTERN_S = 0.05

# Those that need no other package, so that a check is the same wherever it runs.
_FORMATS = FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])
_BRANCHES = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_TOP = {*_BRANCHES, "not", "enum", "const", "patternProperties"}


class JsonSchema:
    def __init__(self, schema: Schema) -> None:
        schema = json.decode(json.encode(schema))  # The application may change its own.
        if not isinstance(schema, dict):
            raise TypeError("`parameters` must be a JSON Schema, as a dict")
        draft: Any = validators.validator_for(schema, default=Draft202012Validator)
        try:
            draft.check_schema(schema, format_checker=None)
        except SchemaError as error:
            raise ValueError(f"{error.json_path} in its schema: {error.message[:200]}") from None
        self.schema = _declared(written_out(schema))
        properties = self.schema["properties"]
        self.has_key = properties.pop(KEY, None) is not None
        self.schema["required"] = [name for name in self.schema["required"] if name != KEY]
        schema.pop("$schema", None)  # Or a reference to the root would lose our `pattern`.
        extended = validators.extend(draft, {"pattern": _pattern})  # type: ignore[no-untyped-call]
        # An empty registry fetches nothing. The default one would.
        self._validator = extended(schema, registry=Registry(), format_checker=_FORMATS)
        defaults = {
            name: it["default"]
            for name, it in properties.items()
            if isinstance(it, dict) and "default" in it
        }
        unfit = {error.path[0] for error in self._errors(defaults) if error.path}
        self._defaults = {name: it for name, it in defaults.items() if name not in unfit}
        self.always_given = {*self.schema["required"], *self._defaults}

    def check(self, given: dict[str, Any]) -> Arguments:
        if unknown := given.keys() - self.schema["properties"]:
            raise unknown_key(unknown, self.schema["properties"])
        values = with_whole_numbers(self._defaults | given)
        if self._errors(values):  # A default may not go with what was given.
            values = with_whole_numbers(given)
            if errors := self._errors(values):
                causes = (best_match([error]) for error in errors)
                raise refusal((cause.absolute_path, cause.message) for cause in causes)
        return Arguments(values, canonical(values))

    def _errors(self, values: dict[str, Any]) -> list[ValidationError]:
        """The key is not the model's to get right, and is not known yet."""
        errors = self._validator.iter_errors(values | {KEY: ""} if self.has_key else values)
        return [error for error in errors if list(error.path) != [KEY]]


def _declared(schema: Schema) -> Schema:
    """An object with every argument among its properties, and nothing that OpenAI refuses."""
    if schema.get("type", "object") != "object":
        raise ValueError('its schema must have the type "object"')
    properties = schema.get("properties", {})
    branches = [it for key in _BRANCHES for it in schema.get(key, ()) if isinstance(it, dict)]
    for part in (schema, *branches):
        if missing := {*part.get("required", ()), *part.get("properties", ())} - properties.keys():
            raise ValueError(f"{min(missing)!r} must be among its schema's own `properties`")
    return {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP} | {
        "type": "object",
        "properties": properties,
        "required": schema.get("required", []),
        "additionalProperties": False,
    }


def _pattern(_: object, pattern: str, value: object, __: object) -> Iterator[ValidationError]:
    """`re` lacks JavaScript's `\\p{L}`, and a slow pattern would stall every call."""
    try:
        if isinstance(value, str) and not regex.search(pattern, value, timeout=PATTERN_S):
            yield ValidationError(f"it does not match {pattern!r}")
    except (TimeoutError, regex.error):
        yield ValidationError(f"it could not be matched against {pattern!r}")
