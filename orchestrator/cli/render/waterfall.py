"""Each turn's generation, delivery and playback, as bars on a time axis."""

from collections.abc import Iterator, Sequence
from itertools import count, groupby

from orchestrator.analysis.selection import span
from orchestrator.cli.render.screen import Screen, Style, clock, millis
from orchestrator.cli.render.turns import early_by
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord

MAX_TURNS_ON_ONE_AXIS = 12
MIN_CELLS_PER_TURN = 6
MIN_CELLS_PER_TICK = 9

_LABEL_CELLS = 15
_WAIT, _TEXT, _AUDIO, _DROPPED, _PLAYED, _PAUSED = "·", "─", "▒", "░", "█", "="
_COMPLETE, _EARLY, _CUT = "T", "!", "X"
_LEGEND: dict[str, tuple[str, Style]] = {
    _WAIT: ("waiting", "dim"),
    _TEXT: ("generating", "cyan"),
    _AUDIO: ("audio arriving", "blue"),
    _DROPPED: ("dropped on arrival", "yellow"),
    _PLAYED: ("playing", "green"),
    _PAUSED: ("paused", "yellow"),
    _COMPLETE: ("turnComplete", "bold"),
    _EARLY: ("turnComplete came, audio yet to come", "magenta"),
    _CUT: ("cut", "red"),
}

Stroke = tuple[str, int | None, int | None]
"""A glyph, drawn from one time to another if both are known. Later strokes cover earlier ones."""


class _Axis:
    def __init__(self, start: int, end: int, cells: int) -> None:
        self.start = start
        self.length = max(end - start, 1000)
        self.cells = cells

    def cell(self, t: int) -> int:
        return max(0, min(self.cells - 1, (t - self.start) * self.cells // self.length))

    def draw(self, strokes: Sequence[Stroke]) -> str:
        row = [" "] * self.cells
        for glyph, start, end in strokes:
            if start is not None and end is not None and start <= end:
                first, last = self.cell(start), self.cell(end)
                row[first : last + 1] = glyph * (last + 1 - first)
        return "".join(row).rstrip()

    def ruler(self) -> str:
        steps = (digit * 10**power for power in count(3) for digit in (1, 2, 5))
        step = next(s for s in steps if s * self.cells >= self.length * MIN_CELLS_PER_TICK)
        ruler = ""
        for offset in range(0, self.length, step):
            marked = ruler.ljust(self.cell(self.start + offset)) + f"|+{offset / 1e6:g}s"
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
        axis = shared or _Axis(start, end, cells)
        if not shared or turn is turns[0]:
            screen.line()
            screen.line(screen.paint(f"{clock(axis.start):>14} {axis.ruler()}", "dim"))
        _print_turn(screen, axis, turn, end, early_by(ledger.start, turn))


def _shared_axis(spans: Sequence[tuple[int, int]], cells: int) -> _Axis | None:
    """One axis for all, unless that would squash a typical turn."""
    axis = _Axis(spans[0][0], max(end for _, end in spans), cells)
    typical = sorted(end - start for start, end in spans)[(len(spans) - 1) // 2]
    roomy = typical * cells >= axis.length * MIN_CELLS_PER_TURN
    return axis if len(spans) == 1 or (roomy and len(spans) <= MAX_TURNS_ON_ONE_AXIS) else None


def _print_legend(screen: Screen) -> None:
    line, used = "", 0
    for glyph, (meaning, style) in _LEGEND.items():
        if used + len(meaning) + 2 > screen.width:
            screen.line(line)
            line, used = "", 0
        line += f"{screen.paint(glyph, style)} {meaning}   "
        used += len(meaning) + 5
    screen.line(line)


def _print_turn(screen: Screen, axis: _Axis, turn: TurnRecord, end: int, early: int) -> None:
    rows = {
        "generate": _generation(turn, end),
        "deliver": _delivery(turn, end, early),
        "play": _playback(turn),
    }
    number = str(turn.id)
    for name, strokes in rows.items():
        bar = axis.draw(list(strokes))
        runs = ((glyph, "".join(run)) for glyph, run in groupby(bar))
        painted = "".join(screen.paint(run, _LEGEND.get(g, ("", ""))[1]) for g, run in runs)
        remark = f" {millis(early)} early" if early and name == "generate" else ""
        if len(bar + remark) <= axis.cells:
            painted += screen.paint(remark, "magenta") if remark else ""
        if not bar and name == "deliver":
            painted = screen.paint("no audio", "dim")
        label = screen.paint(f"{number:>4} ".ljust(6), "bold") + screen.paint(f"{name:9}", "dim")
        screen.line(label + painted)
        number = ""


def _known(*times: int | None) -> list[int]:
    return [at for at in times if at is not None]


def _generation(turn: TurnRecord, end: int) -> Iterator[Stroke]:
    times = turn.timings
    output = _known(times.first_text, times.last_text)
    if not turn.chunks:  # The model made the audio itself, and its signal may trail the output.
        done = min(_known(times.generation_complete, times.turn_complete), default=end)
        output += [min(at, done) for at in _known(times.first_audio, times.last_audio)]
    yield _WAIT, times.opened, min(output or _known(times.first_audio, times.ended, end))
    yield _TEXT, min(output, default=None), max(output, default=None)
    yield _COMPLETE, times.turn_complete, times.turn_complete


def _delivery(turn: TurnRecord, end: int, early: int) -> Iterator[Stroke]:
    times = turn.timings
    yield _WAIT, times.last_audio, end if times.settled is None else times.settled
    if early:
        yield _EARLY, times.turn_complete, times.first_audio
    yield _AUDIO, times.first_audio, times.last_audio
    if times.cut is not None and times.first_audio is not None and times.last_audio != times.cut:
        yield _DROPPED, max(times.cut, times.first_audio), times.last_audio
    if early:  # However short the gap, it shows.
        yield _EARLY, times.turn_complete, times.turn_complete


def _playback(turn: TurnRecord) -> Iterator[Stroke]:
    times = turn.timings
    yield _PLAYED, times.first_played, times.last_played
    for paused, resumed in turn.pauses:
        yield _PAUSED, paused, resumed
    if turn.reason == "barge_in" and turn.dropped_bytes:  # A pause that was never resumed.
        yield _PAUSED, times.last_played, times.cut
    yield _CUT, times.cut, times.cut
