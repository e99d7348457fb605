"""Hiding a call's words while keeping the lengths that its decisions depend on."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from msgspec import inspect, structs

from turn_events.base import Event

E = TypeVar("E", bound=Event)
Masker = Callable[[Any], Any]

_FILLER_BY_UTF8_LENGTH = {1: "*", 2: "·", 3: "＊", 4: "\U0001f7b6"}


def mask(text: str) -> str:
    """Replace every character, spaces too, by a filler that is as long in UTF-8."""
    if text.isascii():
        return "*" * len(text)
    return "".join([_FILLER_BY_UTF8_LENGTH[len(char.encode())] for char in text])


def masked(event: E) -> E:
    """The event with every field of type `Words` masked, however deeply nested."""
    kind: type = type(event)
    masker = _event_masker(kind)
    return masker(event) if masker else event


@cache
def _event_masker(kind: type) -> Masker | None:
    return _masker(inspect.type_info(kind))


def _masker(kind: inspect.Type) -> Masker | None:
    """What masks a value of this type, or None if it can hold no words."""
    match kind:
        case inspect.Metadata(extra_json_schema={"title": "words"}):
            return mask
        case inspect.Metadata():
            return _masker(kind.type)
        case inspect.StructType():
            return _struct_masker(kind)
        case inspect.CollectionType() if each := _masker(kind.item_type):
            return lambda items: type(items)(map(each, items))
        case inspect.UnionType(types=(only, inspect.NoneType())) if some := _masker(only):
            return lambda value: value and some(value)
    if "'title': 'words'" in repr(kind):
        raise TypeError(f"words in a {type(kind).__name__} cannot be masked")
    return None


def _struct_masker(kind: inspect.StructType) -> Masker | None:
    fields = {field.name: masker for field in kind.fields if (masker := _masker(field.type))}
    if not fields:
        return None
    return lambda value: structs.replace(
        value, **{name: masker(getattr(value, name)) for name, masker in fields.items()}
    )
