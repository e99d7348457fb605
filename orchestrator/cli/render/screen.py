"""Lines that fit the terminal, and the units in which times are shown."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from typing import Literal

from orchestrator.cli.output import printable

MIN_WIDTH = 40

Style = Literal["", "bold", "dim", "red", "green", "yellow", "blue", "magenta", "cyan"]
_CODES: dict[Style, int] = {
    "bold": 1,
    "dim": 2,
    "red": 31,
    "green": 32,
    "yellow": 33,
    "blue": 34,
    "magenta": 35,
    "cyan": 36,
}
_NEVER_FIRST = "、。，．！？」』）"
_CHARS_PER_CELL = 4  # Enough to fill a line, even with many combining marks.


class Screen:
    """Standard output. Stored text goes through `write`, which makes it printable."""

    def __init__(self) -> None:
        self.width = max(MIN_WIDTH, shutil.get_terminal_size().columns)
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._colour = sys.stdout.isatty() and not plain

    def paint(self, text: str, style: Style) -> str:
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style and self._colour else text

    def line(self, text: str = "") -> None:
        """A line that is known to be safe and to fit."""
        sys.stdout.write(text.rstrip() + "\n")

    def write(
        self, text: str, style: Style = "", *, margin: str = "", margin_style: Style = "dim"
    ) -> None:
        """Any text, wrapped beside a margin whose characters are one cell wide."""
        lead = self.paint(margin, margin_style) if margin else ""
        for part in wrap(printable(text), max(2, self.width - len(margin))):
            self.line(lead + self.paint(part, style))
            lead = " " * len(margin)

    def heading(self, text: str) -> None:
        self.line()
        self.write(text, "bold")

    def table(self, titles: Sequence[str], rows: Sequence[Sequence[str]], sides: str) -> None:
        for number, line in enumerate(aligned([titles, *rows], sides, "  ")):
            self.write(line.rstrip(), "" if number else "dim", margin="  ")


def aligned(rows: Sequence[Sequence[str]], sides: str, gap: str) -> list[str]:
    """Rows of ASCII cells as lines of one length. `sides` has a `<` or a `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = gap.join(f"{{:{side}{room}}}" for side, room in zip(sides, widths, strict=True))
    return [layout.format(*cells) for cells in rows]


def wrap(text: str, room: int) -> Iterator[str]:
    """Lines of at most `room` cells, broken at a space where there is one near the end."""
    start = 0
    while True:
        end = start + len(_fitting(text[start : start + room * _CHARS_PER_CELL], room))
        if end == len(text):
            yield text[start:]
            return
        space = text.rfind(" ", (start + end + 1) // 2, end + 1)
        if space >= 0:
            end = space
        elif text[end] in _NEVER_FIRST and end - start > 1:
            end -= 1
        yield text[start:end]
        start = end + (space >= 0)
        if start == len(text):
            return


def fit(text: str, room: int) -> str:
    """Printable text of at most `room` cells, which ends in an ellipsis if it was longer."""
    text = printable(text[: room * _CHARS_PER_CELL])
    return text if _fitting(text, room) == text else _fitting(text, room - 1) + "…"


def _fitting(text: str, room: int) -> str:
    if text.isascii() or len(text) * 2 <= room:
        return text[:room]
    from rich.cells import chop_cells

    return chop_cells(text, room)[0] or text[0]


def clock(t: int) -> str:
    """Microseconds as `m:ss.mmm`, which `--since` and `--until` read."""
    ms = t // 1000
    return f"{ms // 60_000}:{ms // 1000 % 60:02}.{ms % 1000:03}"


def millis(t: int) -> str:
    return f"{round(t / 1000)} ms"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def date(started_at: str) -> str:
    """A stored start, which is in UTC, to the second."""
    return started_at[:19].replace("T", " ")


def service(provider: str, model: str) -> str:
    return "/".join(filter(None, (provider, model))) or "-"
