"""The types of events, and the reasons that decisions give."""

import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import get_args

from tools.reference.markdown import table
from turn_events import Event, decisions, inputs, type_name
from turn_events.reasons import MEANINGS

INTRO = """\
Every event has a `type`, a `seq` counted from 0, and `t` in microseconds since the call began. A
decision also has a `cause` (its input's `seq`), a `turn` and a `reason`. Fields at their default
are not stored. Import the classes from `turn_events`, by their type's name in CamelCase."""


def page() -> Iterator[str]:
    yield from ("# Events", "", INTRO)
    for title, module in (("Inputs", inputs), ("Decisions", decisions)):
        yield from ("", f"## {title}")
        yield from table(("Type", "Fields", "Meaning"), _rows(module))
    yield from ("", "## Reasons")
    reasons = get_args(decisions.Reason)
    yield from table(("Reason", "Meaning"), ((f"`{it}`", MEANINGS[it]) for it in reasons))


def _rows(module: ModuleType) -> Iterator[tuple[str, str, str]]:
    shared = decisions.Decision.__struct_fields__ if module is decisions else ("seq", "t")
    for kind in vars(module).values():
        own = inspect.isclass(kind) and kind.__module__ == module.__name__
        if own and issubclass(kind, Event) and kind is not decisions.Decision:
            fields = ", ".join(f"`{name}`" for name in kind.__struct_fields__ if name not in shared)
            yield f"`{type_name(kind)}`", fields, kind.__doc__ or ""
