"""What the viewer's panes show. Stored text is made printable, and is never read as markup."""

from collections.abc import Iterable, Iterator

from rich.cells import cell_len
from rich.console import RenderableType
from rich.table import Table
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from orchestrator.analysis.browse.listing import Entry, Listing
from orchestrator.analysis.browse.selection import span
from orchestrator.analysis.browse.timeline import LANES, MARKS, lanes, speech
from orchestrator.analysis.check import Finding
from orchestrator.cli.output import printable
from orchestrator.cli.render.details import about, cause_rows, state_of
from orchestrator.cli.render.events import describe_entry
from orchestrator.cli.render.screen import Style, clock, date, fit
from orchestrator.cli.render.turns import Row, origin, outcome_style, totals, turn_rows
from orchestrator.cli.render.waterfall import GLYPHS, Axis
from turn_events.log.store import SessionInfo

LABEL_CELLS = 9
MAX_DETAIL_CHARS = 4000

_COLOURS = "0e1116 ff7078 45c987 e8b04a 6098ff dc85ee 4cc8df e4e8ef"
_RGB = [(red, green, blue) for red, green, blue in map(bytes.fromhex, _COLOURS.split())]
PALETTE = TerminalTheme(_RGB[0], _RGB[-1], _RGB)
"""The eight named colours. Textual's own make red and magenta alike."""

_TICK_CELLS = 14
_SEVERITIES = {"violation": "red", "diagnosis": "magenta"}


def header(listing: Listing, status: str) -> Text:
    start = listing.ledger.start
    return Text.assemble(
        (printable(start.session[:8]), "bold"),
        (f"  {status}" if status else "", "cyan"),
        f"  {totals(listing.ledger)}",
        (f"  {printable(origin(start))}", "dim"),
    )


def session_line(info: SessionInfo, shown: bool) -> Text:
    name = (f" {fit(info.id[:8], 8):8} ", "bold cyan" if shown else "")
    began = (f"{printable(date(info.started_at)[5:-3])} ", "dim")
    return Text.assemble(
        name, began, (clock(info.duration_us)[:-4], "" if info.ended else "yellow")
    )


def event_line(listing: Listing, entry: Entry, findings: list[Finding]) -> Text:
    text, style = describe_entry(entry, listing.ledger.start.sample_rate)
    ledger = listing.ledger
    time = "" if entry.is_decision else clock(entry.event.t)
    seq = str(entry.event.seq).rjust(len(str(ledger.events)))
    return Text.assemble(
        ("●", _SEVERITIES[findings[0].severity]) if findings else " ",
        (f"{seq} {time:>{len(clock(ledger.duration))}} {entry.turn or '':>3}  ", "dim"),
        ("→ " if entry.is_decision else "", "dim"),
        (text, style),
    )


def details(listing: Listing, entry: Entry, findings: list[Finding]) -> Iterator[RenderableType]:
    start = listing.ledger.start
    for finding in findings:
        yield Text(f"● {finding.kind}", f"bold {_SEVERITIES[finding.severity]}")
        yield Text.assemble(printable(finding.message), (f" {finding.remedy}\n", "dim"))
    text, style = describe_entry(entry, start.sample_rate, whole=True)
    yield Text(f"Event {entry.event.seq} at {clock(entry.event.t)}", "bold")
    yield Text(_clipped(text), style)
    if sentence := about(entry):
        yield Text(sentence, "italic")
    yield _grid(cause_rows(entry))
    yield Text("\nState", "bold")
    yield _grid(state_of(listing, entry))
    if turn := listing.ledger.turns.get(entry.turn):
        yield Text(f"\nTurn {turn.id}", "bold")
        yield _grid(turn_rows(start, turn))


def _clipped(text: str) -> str:
    return text if len(text) <= MAX_DETAIL_CHARS else f"{text[:MAX_DETAIL_CHARS]}…"


def _grid(rows: Iterable[Row]) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text, style in rows:
        grid.add_row(Text(label), Text(printable(_clipped(text)), style))
    return grid


def legend() -> Text:
    marks = (
        ((f" {GLYPHS[mark][0]}", GLYPHS[mark][1]), f" {said} ") for mark, said in MARKS.items()
    )
    return Text.assemble(*(part for mark in marks for part in mark))


def timeline(listing: Listing, axis: Axis, cursor: int) -> Text:
    ledger, now = listing.ledger, listing.ledger.duration
    turns = [turn for turn in ledger.turns.values() if axis.shows(*span(turn, now))]
    spoken = speech(ledger, axis.start, axis.start + axis.length)
    named = (
        (*span(it, now), f"{it.id} {it.heard_text or it.text or it.prompt}", outcome_style(it))
        for it in turns
    )
    rows = {
        "": Text(_ruler(axis), "dim"),
        "user": _bands(axis, [(*stretch, "cyan") for stretch in spoken]),
        "turn": _bands(axis, list(named)),
    }
    drawn = [lanes(ledger.start, turn, now) for turn in turns]
    for lane in LANES:
        strokes = [stroke for each in drawn for stroke in each[lane]]
        strokes.sort(key=lambda stroke: stroke[0] != "wait")  # Waiting goes beneath others' work.
        rows[lane] = Text.assemble(*axis.draw(strokes))
    return Text("\n", no_wrap=True).join(_lane(axis, cursor, *row) for row in rows.items())


def _ruler(axis: Axis) -> str:
    tick = axis.tick(_TICK_CELLS)
    ticks = range(-(-axis.start // tick) * tick, axis.start + axis.length, tick)
    return axis.ruler((t, clock(t).removesuffix(".000")) for t in ticks)


def _bands(axis: Axis, bands: list[tuple[int, int, str, Style]]) -> Text:
    """Each is underlined for as long as it lasts, and its words may run on to the next."""
    row = Text()
    starts = [*(axis.cell(band[0]) for band in bands), axis.cells]
    for (_, end, words, style), first, until in zip(bands, starts, starts[1:], strict=False):
        if (room := until - first) > 0:
            band = Text("▏" + (fit(words, room - 1) if room > 2 else ""), style)
            lasts = min(room, axis.cell(end) + 1 - first)
            band.pad_right(lasts - band.cell_len)
            band.stylize("underline", 0, _char_at(band.plain, lasts))
            row.pad_right(first - row.cell_len)
            row.append(band)
    return row


def _lane(axis: Axis, cursor: int, name: str, row: Text) -> Text:
    row.pad_right(axis.cells - row.cell_len)
    at = _char_at(row.plain, axis.cell(cursor))
    row.stylize("on #2f4a7c", at, at + 1)
    return Text.assemble((name.ljust(LABEL_CELLS), "dim"), row)


def _char_at(text: str, cell: int) -> int:
    """Which character covers a cell, where some are two cells wide."""
    return next((at for at in range(len(text)) if cell_len(text[: at + 1]) > cell), len(text))
