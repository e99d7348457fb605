"""Reading the gate's JSON files."""

import json
from collections import Counter
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, get_origin

import msgspec

from orchestrator.errors import ConfigError
from orchestrator.gates.regression.formats import Deployment, Malformed, Result, Scenario
from orchestrator.runtime.files import read_text

MAX_FILE_CHARS = 500_000_000
"""Characters in a file that `gate` reads."""

T = TypeVar("T")
File = str | PathLike[str]

_UNREADABLE = (msgspec.DecodeError, RecursionError)
_decode_results = msgspec.json.Decoder(list[Result]).decode
_decode_result = msgspec.json.Decoder(Result).decode


def read_scenarios(path: File) -> list[Scenario]:
    """The scenarios in a JSON array, in UTF-8. A bad or empty file raises `ConfigError`."""
    text = _text(path)
    scenarios = _decode(path, text, list[Scenario])
    if not scenarios:
        raise ConfigError(f"{path}: it holds no scenario, so nothing can be judged")
    _refuse_repeats(path, "scenarioId", (it.scenario_id for it in scenarios))
    _refuse_near_misses(path, _decode(path, text, list[dict[str, msgspec.Raw]]))
    return scenarios


def read_deployments(path: File) -> list[Deployment]:
    """What each candidate is, from a JSON array. A bad file raises `ConfigError`."""
    deployments = read_json(path, list[Deployment])
    _refuse_repeats(path, "candidate", (it.candidate for it in deployments))
    return deployments


def read_results(path: File) -> list[Result | Malformed]:
    """A result that cannot be read becomes a `Malformed`, so that the others are still judged."""
    text = _text(path)
    try:
        return [*_decode_results(text)]
    except _UNREADABLE:
        entries = _decode(path, text, list[msgspec.Raw])
    return [_result(number, entry) for number, entry in enumerate(entries, 1)]


def read_json(path: File, kind: type[T]) -> T:
    return _decode(path, _text(path), kind)


def to_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def _text(path: File) -> str:
    return read_text(Path(path), MAX_FILE_CHARS)


def _decode(path: File, text: str, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError as error:
        problem = _plain(error)
    except RecursionError:
        problem = "it is nested too deeply"
    except msgspec.DecodeError as error:
        shape = "array" if get_origin(kind) is list else "object"
        problem = _syntax_error(text, shape) or str(error)
    raise ConfigError(f"{path}: {problem}")


def _syntax_error(text: str, shape: str) -> str:
    """The standard library's message has the line, where msgspec's has only a byte."""
    if not text.strip():
        return "the file is empty, so nothing can be judged"
    try:
        json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        return f"not one JSON {shape}: {error}"
    return ""


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def _result(number: int, entry: msgspec.Raw) -> Result | Malformed:
    try:
        return _decode_result(entry)
    except _UNREADABLE as error:
        problem = f"result {number}: {_plain(error)}"
    return Malformed(_named(entry, "scenarioId"), _named(entry, "candidate"), problem)


def _named(entry: msgspec.Raw, key: str) -> str:
    try:
        fields = msgspec.json.decode(entry, type=dict[str, msgspec.Raw])
        return msgspec.json.decode(fields[key], type=str)
    except (*_UNREADABLE, KeyError):
        return ""


def _plain(error: Exception) -> str:
    return str(error).replace("`$.", "`").replace("`$[", "`[")


def _refuse_repeats(path: File, key: str, values: Iterable[str]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ConfigError(f'{path}: {key} "{value}" is used {count} times')


def _refuse_near_misses(path: File, entries: list[dict[str, Any]]) -> None:
    """Users' own keys are ignored, but a misspelt one of ours would quietly weaken a scenario."""
    optional = (it.encode_name for it in msgspec.structs.fields(Scenario) if not it.required)
    ours = {key.lower(): key for key in optional}
    for key in sorted(set().union(*entries)):
        if (meant := ours.get("".join(filter(str.isalnum, key.lower())), key)) != key:
            raise ConfigError(f'{path}: the key "{key}" must be written "{meant}"')
