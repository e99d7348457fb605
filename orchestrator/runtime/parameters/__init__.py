"""A tool's parameters: the schema that declares them, and the check of a call's arguments."""

import inspect
from collections.abc import Iterable
from typing import Any, Protocol

from msgspec import Struct, json

MAX_DEPTH = 32
"""How deeply a tool call's arguments may be nested. Past that, the model gets an error."""
MAX_PROBLEMS = 5
KEY = "idempotency_key"
TOO_DEEP = f"the arguments are nested more than {MAX_DEPTH} deep"

Schema = dict[str, Any]

sorted_json = json.Encoder(order="sorted").encode


class BadArguments(ValueError):
    """A call's arguments do not fit its tool. The message is meant for the model."""


class Arguments(Struct, frozen=True):
    """Checked arguments, defaults included. `canonical` is JSON, and the same for the same call."""

    values: dict[str, Any]
    canonical: str


class Parameters(Protocol):
    schema: Schema

    def check(self, given: dict[str, Any]) -> Arguments:
        """Raises `BadArguments`."""


def canonical(plain: dict[str, Any]) -> str:
    return sorted_json(with_whole_numbers(plain)).decode()


def refusal(problems: Iterable[tuple[Iterable[object], str]]) -> BadArguments:
    """Several problems at once, each at its path, so that one more try can mend them all."""
    lines = [f"{'.'.join(map(str, at))[:100]}: {why[:200]}" for at, why in problems]
    return BadArguments("; ".join(line.removeprefix(": ") for line in lines[:MAX_PROBLEMS]))


def unknown_key(unknown: Iterable[str], known: Iterable[str]) -> BadArguments:
    keys = ", ".join(known) or "none"
    return BadArguments(f"unknown key {min(unknown)[:64]!r}; the keys are: {keys}")


def annotation_of(parameter: inspect.Parameter) -> Any:
    if parameter.annotation is parameter.empty:
        raise TypeError(f"parameter {parameter.name} has no type annotation")
    return parameter.annotation


def with_whole_numbers(value: Any, depth: int = 0) -> Any:
    """Gemini sends 4.0 for 4. A `float` parameter still gets a float."""
    if depth > MAX_DEPTH:
        raise BadArguments(TOO_DEEP)
    match value:
        case dict():
            return {key: with_whole_numbers(item, depth + 1) for key, item in value.items()}
        case list():
            return [with_whole_numbers(item, depth + 1) for item in value]
        case float() if value.is_integer() and abs(value) <= 2**53:
            return int(value)
    return value
