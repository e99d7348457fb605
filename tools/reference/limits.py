"""Every module-level constant whose name begins with MAX_, and that has a docstring under it."""

from collections import defaultdict
from collections.abc import Iterator

import griffe

from tools.reference.markdown import table
from tools.reference.source import docstring, modules, value

# A module belongs to the longest of these that its name starts with.
AREAS = {
    "orchestrator": "Calls",
    "orchestrator.text": "Text and languages",
    "orchestrator.botfile": "Bot files",
    "orchestrator.providers": "Providers",
    "orchestrator.transports": "Transports",
    "turn_events": "The log",
    "orchestrator.analysis": "Reading recorded calls",
    "orchestrator.gates": "Gates",
    "orchestrator.integrations": "Integrations",
    "orchestrator.cli": "Command line",
    "orchestrator.testing": "Testing",
}
INTRO = """\
These limits are fixed. The name in brackets is the module that holds each one. The thresholds that
you can change are in [Policy](policy.md)."""


def page() -> Iterator[str]:
    yield from ("# Limits", "", INTRO)
    rows = defaultdict(list)
    for module in modules():
        area = max(filter(module.path.startswith, AREAS), key=len)
        home = module.path.removeprefix(f"{area}.")
        for name, it in module.members.items():
            if name.startswith("MAX_") and isinstance(it, griffe.Attribute) and it.docstring:
                rows[area].append((f"`{name}` ({home})", _number(value(it.value)), docstring(it)))
    for area, title in AREAS.items():
        if rows[area]:
            yield from ("", f"## {title}")
            yield from table(("Limit", "Value", "Meaning"), rows[area])


def _number(text: str) -> str:
    return f"{int(text):,}" if text.isdigit() else text
