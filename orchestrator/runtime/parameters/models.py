"""Parameters that hold Pydantic's types, checked by Pydantic. Only they cause it to be imported."""

import dataclasses
import inspect
import math
import sys
from collections import deque
from contextlib import suppress
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from msgspec import Meta, Struct, json

from orchestrator.runtime.parameters import (
    Arguments,
    BadArguments,
    annotation_of,
    canonical,
    refusal,
    sorted_json,
    with_whole_numbers,
)
from orchestrator.runtime.parameters.references import written_out


def uses_pydantic(parameters: list[inspect.Parameter]) -> bool:
    return "pydantic" in sys.modules and any(
        hasattr(part, "__get_pydantic_core_schema__")
        or hasattr(part, "__pydantic_validator__")
        or str(getattr(part, "__module__", "")).partition(".")[0] == "pydantic"
        for part in _parts(parameters)
    )


def dumped(value: Any) -> Any:
    """msgspec's hook for what it cannot write itself."""
    if not hasattr(value, "__pydantic_serializer__"):
        raise NotImplementedError
    return value.model_dump(mode="json")


class Models:
    def __init__(self, parameters: list[inspect.Parameter]) -> None:
        import pydantic
        from typing_extensions import TypedDict  # Pydantic refuses Python 3.11's own.

        if tuple(map(int, pydantic.VERSION.split(".")[:2])) < (2, 12):
            raise TypeError(f"it needs Pydantic 2.12 or later, not {pydantic.VERSION}")
        parts = _parts(parameters)
        if any(isinstance(it, Meta | type(Struct)) for it in parts):
            raise TypeError("it mixes Pydantic's types with msgspec's; use one or the other")
        is_open = any(getattr(it, "model_config", {}).get("extra") == "allow" for it in parts)
        self._extra: Any = None if is_open else "forbid"
        fields = {each.name: _field(each) for each in parameters}
        arguments = TypedDict("Arguments", fields)  # type: ignore[misc]
        try:
            self._adapter = pydantic.TypeAdapter(pydantic.with_config(extra="forbid")(arguments))
            self.schema = written_out(self._adapter.json_schema())
        except pydantic.PydanticUserError as error:
            cause = error.message.partition(". ")[0]
            raise TypeError(f"a parameter has an unsupported type: {cause}") from None
        del self.schema["title"]
        if self.schema["properties"].keys() != fields.keys():
            raise TypeError("a parameter cannot have an alias, or be left out of the schema")

    def check(self, given: dict[str, Any]) -> Arguments:
        from pydantic import ValidationError

        try:
            data = json.encode(with_whole_numbers(given))
            values: Any = self._adapter.validate_json(data, extra=self._extra)
        except ValidationError as error:
            raise refusal((it["loc"], it["msg"]) for it in error.errors()) from None
        fixed = {name for name, it in self.schema["properties"].items() if "default" in it}
        return Arguments(values, canonical(_fields(values, {*given, *fixed})))


def _field(parameter: inspect.Parameter) -> Any:
    from pydantic import Field
    from pydantic.fields import FieldInfo

    kind, default = annotation_of(parameter), parameter.default
    if get_origin(kind) is Annotated:
        base, *notes = get_args(kind)
        kind = Annotated[base, *[Field(description=n) if isinstance(n, str) else n for n in notes]]
    if default is parameter.empty:
        return kind
    return Annotated[kind, default if isinstance(default, FieldInfo) else Field(default)]


def _parts(parameters: list[inspect.Parameter]) -> list[Any]:
    """Every type, note and default in them, at any depth."""
    found: dict[int, Any] = {}
    waiting = [part for each in parameters for part in (each.annotation, each.default)]
    while waiting:
        if id(part := waiting.pop()) in found:
            continue
        found[id(part)] = part
        waiting += [*get_args(part), getattr(part, "__value__", None)]  # That of a `type` alias.
        if isinstance(part, type) and hasattr(part, "__pydantic_fields__"):
            waiting += [field.annotation for field in part.__pydantic_fields__.values()]
        elif isinstance(part, type):
            with suppress(NameError):  # Whichever library checks it will report that.
                waiting += get_type_hints(part, include_extras=True).values()
    return list(found.values())


def _plain(value: Any) -> Any:
    """The JSON of all that the tool will get. A dump would hide or change some of it."""
    from pydantic import BaseModel, RootModel
    from pydantic_core import to_jsonable_python

    match value:
        case RootModel():
            return _plain(value.root)
        case BaseModel():
            made = {name for name, it in type(value).model_fields.items() if it.default_factory}
            values = dict(value)
            return _fields(values, values.keys() - made | value.model_fields_set)
        case dict():
            return to_jsonable_python({key: _plain(item) for key, item in value.items()})
        case set() | frozenset():
            return sorted(map(_plain, value), key=sorted_json)
        case list() | tuple() | deque():
            return [*map(_plain, value)]
        case float() if not math.isfinite(value):
            raise BadArguments("a number must be finite")
    if dataclasses.is_dataclass(value):
        return {it.name: _plain(getattr(value, it.name)) for it in dataclasses.fields(value)}
    if hasattr(value, "get_secret_value"):
        return _plain(value.get_secret_value())
    return to_jsonable_python(value)


def _fields(values: dict[str, Any], stable: set[str]) -> dict[str, Any]:
    """An id or a time that a factory made would disguise a repeat. An empty list would not."""
    return {name: _plain(it) for name, it in values.items() if name in stable or not it}
