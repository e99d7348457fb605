"""The providers' classes."""

from collections.abc import Iterator

from tools.reference.objects import module_section

MODULES: list[tuple[str, ...]] = [
    ("orchestrator.providers",),
    ("orchestrator.providers.network.settings", "Settings"),
    ("orchestrator.providers.livekit",),
    ("orchestrator.providers.local", "default_bot"),
]
INTRO = """\
Every provider's class, with its settings. A class that takes `**settings` also takes the four
shared [`Settings`](#settings). To choose among them, see [Providers](../providers/index.md)."""


def page() -> Iterator[str]:
    yield from ("# Provider classes", "", INTRO)
    for path, *names in MODULES:
        yield from module_section(path, names)
