"""Structs for state that changes with every input."""

from typing import Any, TypeVar

from msgspec import Struct

S = TypeVar("S", bound=type[Struct])


def often_written(kind: S) -> S:
    """Let the interpreter set the fields of a `gc=False` struct directly, three times as fast.

    msgspec's own hook only keeps the garbage collector informed, which such a struct has left.
    """
    assert not kind.__struct_config__.gc
    plain: Any = kind
    plain.__setattr__, plain.__delattr__ = object.__setattr__, object.__delattr__
    return kind
