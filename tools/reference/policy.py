"""The fields of `Policy`, with their defaults as a bot file or `--set` would give them."""

import json
from collections.abc import Iterator

import msgspec

from orchestrator.core.policy import Policy
from tools.reference.markdown import table
from tools.reference.source import defined, docstring

INTRO = """\
Set these with `Bot(policy=Policy(...))`, in a bot file's `[policy]`, or for a recorded call with
`replay --set`. A call's first event holds them all. A route is `retry`, `text` or `person`."""


def page() -> Iterator[str]:
    yield from ("# Policy", "", INTRO)
    yield from table(("Field", "Default", "Meaning"), map(_row, msgspec.structs.fields(Policy)))


def _row(field: msgspec.structs.FieldInfo) -> tuple[str, str, str]:
    meaning = docstring(defined(f"orchestrator.Policy.{field.name}"))
    assert meaning, f"Policy.{field.name} has no docstring"
    return f"`{field.name}`", f"`{json.dumps(field.default)}`", meaning
