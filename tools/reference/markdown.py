"""Docstrings as Markdown that reads the same on a code host and on the site."""

import html
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

_CODE_SPAN = re.compile(r"(`[^`]+`)")
_MARKUP = re.compile(r"[\\*\[\]]|(?<![^\W_])_|_(?![^\W_])|^#")
_BULLET = re.compile(r"(?m)^(?=(?:-|\d+\.) )")
_BLOCK = re.compile(r"(?ms)^```.*?^```$|^[^\n]*\S[^\n]*(?:\n(?!```)[^\n]*\S[^\n]*)*")


def inline(text: str) -> str:
    """On one line. Only backticks are markup, so `<x>` and `*` are shown as they were written."""
    parts = _CODE_SPAN.split(" ".join(text.split()))
    parts[::2] = map(_escaped, parts[::2])
    return "".join(parts)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text).replace("&", "&amp;").replace("<", "&lt;")


def prose(docstring: str) -> Iterator[str]:
    """Paragraphs, lists and code, each after a blank line. An indented paragraph is code."""
    for block in _BLOCK.findall(inspect.cleandoc(docstring.replace("\b\n", "\n"))):
        if block.startswith("```"):
            # The tests run a `python` block, and a docstring's is only a fragment.
            yield from ("", block.replace("```python", "```py"))
        elif block.startswith(" "):
            yield from fenced("text", textwrap.dedent(block))
        else:
            lead, *items = _BULLET.split(block)
            if lead:
                yield from ("", inline(lead))
            if items:
                yield from ("", *map(inline, items))


def fenced(language: str, *lines: str) -> Iterator[str]:
    yield from ("", f"```{language}", *lines, "```")


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Cells are plain text with backticks. A table with no rows is left out."""
    if lines := [f"| {' | '.join(map(_cell, row))} |" for row in rows]:
        yield from ("", f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *lines)


def _cell(text: str) -> str:
    return _CODE_SPAN.sub(_code_in_cell, inline(text)).replace("|", "&#124;")


def _code_in_cell(span: re.Match[str]) -> str:
    """Renderers disagree about a bar between backticks in a table, but agree about HTML."""
    if "|" not in span[0]:
        return span[0]
    code = html.escape(span[0].strip("`"), quote=False)
    return "<code>" + _MARKUP.sub(r"\\\g<0>", code) + "</code>"
