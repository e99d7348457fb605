"""`python -m tools.reference` writes the generated pages. A test fails when they are stale.

Each page has a module here, whose `page()` yields its lines.
"""

from pathlib import Path

from tools.reference import (
    api,
    cli,
    events,
    findings,
    language_files,
    limits,
    policy,
    providers,
    states,
)

DOCS = Path(__file__).resolve().parents[2] / "docs"
GENERATED = "<!-- Generated from the code by `python -m tools.reference`. Do not edit. -->"
PAGES = {
    "reference/api.md": api.page,
    "reference/providers.md": providers.page,
    "reference/cli.md": cli.page,
    "reference/policy.md": policy.page,
    "reference/events.md": events.page,
    "reference/findings.md": findings.page,
    "reference/language-files.md": language_files.page,
    "reference/limits.md": limits.page,
    "internals/states.md": states.page,
}


def pages() -> dict[Path, str]:
    return {DOCS / name: _marked(*page()) for name, page in PAGES.items()}


def _marked(title: str, *lines: str) -> str:
    """The title stays first, or MkDocs would name the page after its file."""
    return "\n".join([title, "", GENERATED, *lines, ""])
