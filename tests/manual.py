"""The manual's pages, for tests that hold them to what the product does."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"


def sample_lines(name):
    """The lines of each block that follows `<!-- sample: NAME -->`, on any page."""
    block = re.compile(rf"(?ms)^<!-- sample: {name} -->\n```\w+\n(.*?)^```")
    pages = (
        page.read_text(encoding="utf-8")
        for page in [*DOCS.rglob("*.md"), *DOCS.parent.glob("*.md")]
    )
    lines = [line for page in pages for found in block.findall(page) for line in found.splitlines()]
    assert lines, f"no page has a sample named {name}"
    return lines
