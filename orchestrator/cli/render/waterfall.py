"""Each turn's generation, delivery and playback, as bars on a time axis."""

from collections.abc import Iterable, Sequence
from itertools import count, groupby

from orchestrator.analysis.browse.selection import span
from orchestrator.analysis.browse.timeline import MARKS, Mark, Stroke, early_by, lanes
from orchestrator.cli.render.screen import Screen, Style, clock, millis
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord

MAX_TURNS_ON_ONE_AXIS = 12
MIN_CELLS_PER_TURN = 6
MIN_CELLS_PER_TICK = 9

_LABEL_CELLS = 15
GLYPHS: dict[Mark, tuple[str, Style]] = {
    "wait": ("·", "dim"),
    "text": ("─", "cyan"),
    "audio": ("▒", "blue"),
    "dropped": ("░", "yellow"),
    "played": ("█", "green"),
    "paused": ("=", "yellow"),
    "complete": ("T", "bold"),
    "early": ("!", "magenta"),
    "cut": ("X", "red"),
}
_STYLES = dict(GLYPHS.values())


class Axis:
    def __init__(self, start: int, end: int, cells: int) -> None:
        self.start = start
        self.length = max(end - start, 1000)
        self.cells = cells

    def cell(self, t: int) -> int:
        return max(0, min(self.cells - 1, (t - self.start) * self.cells // self.length))

    def shows(self, start: int, end: int) -> bool:
        return end >= self.start and start <= self.start + self.length

    def draw(self, strokes: Iterable[Stroke]) -> list[tuple[str, Style]]:
        """A row of cells, in stretches of one style."""
        row = [" "] * self.cells
        for mark, start, end in strokes:
            if self.shows(start, end):
                first, last = self.cell(start), self.cell(end)
                row[first : last + 1] = GLYPHS[mark][0] * (last + 1 - first)
        runs = groupby("".join(row).rstrip())
        return [("".join(run), _STYLES.get(glyph, "")) for glyph, run in runs]

    def tick(self, least_cells: int) -> int:
        """A round time that is at least this wide."""
        steps = (digit * 10**power for power in count(3) for digit in (1, 2, 5))
        return int(next(s for s in steps if s * self.cells >= self.length * least_cells))

    def ruler(self, labels: Iterable[tuple[int, str]]) -> str:
        ruler = ""
        for t, label in labels:
            marked = ruler.ljust(self.cell(t)) + f"|{label}"
            if len(marked) <= self.cells:
                ruler = marked
        return ruler


def print_waterfall(ledger: Ledger, turns: Sequence[TurnRecord]) -> None:
    if not turns:
        return
    screen = Screen()
    cells = screen.width - _LABEL_CELLS
    spans = [span(turn, ledger.duration) for turn in turns]
    shared = _shared_axis(spans, cells)
    screen.heading("Waterfall" if shared else "Waterfall (each turn has its own scale)")
    _print_legend(screen)
    for turn, (start, end) in zip(turns, spans, strict=True):
        axis = shared or Axis(start, end, cells)
        if not shared or turn is turns[0]:
            screen.line()
            offsets = range(0, axis.length, axis.tick(MIN_CELLS_PER_TICK))
            ruler = axis.ruler((axis.start + at, f"+{at / 1e6:g}s") for at in offsets)
            screen.line(screen.paint(f"{clock(axis.start):>14} {ruler}", "dim"))
        _print_turn(screen, axis, ledger, turn)


def _shared_axis(spans: Sequence[tuple[int, int]], cells: int) -> Axis | None:
    """One axis for all, unless that would squash a typical turn."""
    axis = Axis(spans[0][0], max(end for _, end in spans), cells)
    typical = sorted(end - start for start, end in spans)[(len(spans) - 1) // 2]
    roomy = typical * cells >= axis.length * MIN_CELLS_PER_TURN
    return axis if len(spans) == 1 or (roomy and len(spans) <= MAX_TURNS_ON_ONE_AXIS) else None


def _print_legend(screen: Screen) -> None:
    line, used = "", 0
    for mark, meaning in MARKS.items():
        if used + len(meaning) + 2 > screen.width:
            screen.line(line)
            line, used = "", 0
        line += f"{screen.paint(*GLYPHS[mark])} {meaning}   "
        used += len(meaning) + 5
    screen.line(line)


def _print_turn(screen: Screen, axis: Axis, ledger: Ledger, turn: TurnRecord) -> None:
    number, early = str(turn.id), early_by(ledger.start, turn)
    for name, strokes in lanes(ledger.start, turn, ledger.duration).items():
        runs = axis.draw(strokes)
        bar = "".join(run for run, _ in runs)
        painted = "".join(screen.paint(*run) for run in runs)
        remark = f" {millis(early)} early" if early and name == "generate" else ""
        if len(bar + remark) <= axis.cells:
            painted += screen.paint(remark, "magenta") if remark else ""
        if not bar and name == "deliver":
            painted = screen.paint("no audio", "dim")
        label = screen.paint(f"{number:>4} ".ljust(6), "bold") + screen.paint(f"{name:9}", "dim")
        screen.line(label + painted)
        number = ""
