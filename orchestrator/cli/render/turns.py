"""A call's header and its table of turns."""

from collections.abc import Iterator, Sequence

from orchestrator.analysis.browse.timeline import early_by
from orchestrator.cli.render.events import FAILED_OUTCOMES
from orchestrator.cli.render.faults import TOOL_STYLES, describe_tool, fault_lines
from orchestrator.cli.render.screen import Screen, Style, clock, counted, date, fit, millis, service
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import Stage, TurnRecord
from orchestrator.ledger.tool_outcomes import outcome_of
from turn_events.inputs import SessionStarted

MAX_FAULTS = 10
"""How many faults, disconnects and failed tools the header of `show` lists."""
SHOWN_CHARS = 300

_OUTCOME_STYLES: dict[str | None, Style] = {
    None: "cyan",
    "completed": "green",
    "interrupted": "yellow",
    "flushed": "yellow",
    **dict.fromkeys(FAILED_OUTCOMES, "red"),
}
_FIGURES = ("received", "played", "dropped", "1st audio")
_INDENT = " " * 6

Row = tuple[str, str, Style]
"""A label, its text, and the text's style."""


def print_turns(ledger: Ledger, turns: Sequence[TurnRecord] | None = None) -> None:
    """The header, and a table of `turns` or of all."""
    screen = Screen()
    print_title(screen, ledger.start)
    screen.write(totals(ledger), "" if ledger.ended == "closed" else "yellow")
    _print_faults(screen, ledger)
    turns = list(ledger.turns.values()) if turns is None else turns
    if len(turns) < len(ledger.turns):
        screen.heading(f"Turns ({len(turns)} of {len(ledger.turns)})")
    else:
        screen.heading("Turns" if turns else "No turns")
    if turns:
        _print_table(screen, ledger.start, turns)
    _print_stages(screen, ledger, turns)


def _print_stages(screen: Screen, ledger: Ledger, turns: Sequence[TurnRecord]) -> None:
    had = {stage.seq for turn in turns for stage in turn.stages}
    stages = [
        it for it in ledger.stages if it.seq in had and (it.seq or it.instructions or it.tools)
    ]
    if stages:
        screen.heading("Instructions and tools")
    for stage in stages:
        screen.write(_since(stage), "bold")
        screen.write(fit(stage.instructions, SHOWN_CHARS) or "none", margin=f"{_INDENT}{'told':9}")
        screen.write(_tools(stage), margin=f"{_INDENT}{'tools':9}")


def _since(stage: Stage) -> str:
    return f"as changed by event {stage.seq}" if stage.seq else "as the call began"


def _tools(stage: Stage) -> str:
    return ", ".join(tool.name for tool in stage.tools) or "none"


def print_title(screen: Screen, start: SessionStarted) -> None:
    screen.write(f"Session {start.session}", "bold")
    screen.write(origin(start))


def origin(start: SessionStarted) -> str:
    facts = [f"{date(start.started_at)} UTC"]
    if start.provider or start.model:
        facts.append(service(start.provider, start.model))
    if start.imported:
        facts.append("imported")
    if start.estimated_times:
        facts.append("times are estimated")
    return ", ".join(facts)


def totals(ledger: Ledger) -> str:
    state = f"ended ({ledger.ended})" if ledger.ended else "live or incomplete"
    return (
        f"{clock(ledger.duration)} long, {counted(ledger.events, 'event')}, "
        f"{counted(len(ledger.turns), 'turn')}, {ledger.pending_turns} pending, {state}"
    )


def turn_rows(start: SessionStarted, turn: TurnRecord) -> list[Row]:
    """All that the table says of a turn, with no columns."""
    outcome: Row = ("outcome", _outcome(turn), outcome_style(turn))
    return [outcome, _audio_row(turn), *_rows(start, turn)]


def outcome_style(turn: TurnRecord) -> Style:
    return _OUTCOME_STYLES[turn.outcome]


def unreadable_warning(ledger: Ledger) -> str:
    if not ledger.unreadable:
        return ""
    lacking, first = counted(len(ledger.unreadable), "decision"), ledger.unreadable[0]
    return f"The turns lack {lacking} that this version cannot read, from event {first}"


def _print_faults(screen: Screen, ledger: Ledger) -> None:
    if warning := unreadable_warning(ledger):
        screen.write(warning, "yellow")
    faults = fault_lines(ledger.faults, ledger.turns.values())
    for fault in faults[:MAX_FAULTS]:
        screen.write(fault.text, "red", margin=f"{clock(fault.t)}  ")
    if more := faults[MAX_FAULTS:]:
        places = ("the turns" if it.turn else "--type fault,disconnected" for it in more)
        screen.write(f"and {len(more):,} more: see {' and '.join(dict.fromkeys(places))}", "red")


def _print_table(screen: Screen, start: SessionStarted, turns: Sequence[TurnRecord]) -> None:
    """The figures have columns where there is room, and otherwise a row beneath their turn."""
    origin_room = max(len("origin"), *(len(turn.origin) for turn in turns)) + 2
    outcome_room = max(len(_outcome(turn)) for turn in turns)
    figures_room = len(_columns(_FIGURES))
    room = screen.width - len(_INDENT) - origin_room - figures_room
    wide = room >= len("interrupted")
    if wide:
        outcome_room = min(room, max(outcome_room, len("outcome")))
        titles = f"turn  {'origin':{origin_room}}{'outcome':{outcome_room}}{_columns(_FIGURES)}"
        screen.line(screen.paint(titles, "dim"))
    for turn in turns:
        lead = f"{turn.id:>4}  {turn.origin:{origin_room}}"
        outcome, style = _outcome(turn), outcome_style(turn)
        rows = list(_rows(start, turn))
        if wide:
            if len(outcome) > outcome_room:
                outcome = turn.outcome or "open"
                rows.insert(0, ("reason", turn.reason or "", ""))
            cell = screen.paint(outcome.ljust(outcome_room), style)
            screen.line(screen.paint(lead, "bold") + cell + _columns(_figures(turn)))
        else:
            screen.write(outcome, style, margin=lead, margin_style="bold")
            rows.insert(0, _audio_row(turn))
        for label, text, text_style in rows:
            screen.write(text, text_style, margin=f"{_INDENT}{label:9}")


def _columns(cells: Sequence[str]) -> str:
    return "".join(f"{cell:>10}" for cell in cells)


def _outcome(turn: TurnRecord) -> str:
    return f"{turn.outcome} ({turn.reason})" if turn.outcome else "open"


def _figures(turn: TurnRecord) -> list[str]:
    times = turn.timings
    asked = times.opened if times.sent is None else times.sent
    audio = (turn.audio_received_ms, turn.audio_played_ms, turn.audio_dropped_ms)
    first = "-" if times.first_audio is None else millis(times.first_audio - asked)
    return [*(f"{ms} ms" if ms < 1_000_000 else f"{ms // 1000} s" for ms in audio), first]


def _audio_row(turn: TurnRecord) -> Row:
    return "audio", ", ".join(map(" ".join, zip(_FIGURES, _figures(turn), strict=True))), ""


def _rows(start: SessionStarted, turn: TurnRecord) -> Iterator[Row]:
    if turn.prompt:
        yield "prompt", turn.prompt, "cyan"
    for stage in turn.stages if any(it.seq for it in turn.stages) else ():
        told = fit(stage.instructions, 60)
        yield "had", f'"{told}", tools: {_tools(stage)} ({_since(stage)})', "dim"
    for found in turn.context:
        if found.text:
            yield "context", f"{fit(found.text, SHOWN_CHARS)} ({found.took_ms} ms)", "dim"
        if found.problem:
            yield "context", found.problem, "yellow"
    for outcome in map(outcome_of, turn.tools):
        yield "tool", describe_tool(outcome), TOOL_STYLES[outcome.verdict]
    yield from (row for row in _text_rows(turn) if row[1])
    for note in _notes(start, turn):
        yield "note", note, "magenta"


def _text_rows(turn: TurnRecord) -> Iterator[Row]:
    text, heard = turn.text, turn.heard_text
    if turn.outcome is None:
        yield "so far", text, ""
        return
    # Speech chunks lack the marks and the reasoning of the text that they were cut from.
    as_written = text.startswith(heard)
    yield "heard" if turn.voiced else "as text", heard, ""
    yield "unheard", (text if as_written else turn.speech.strip())[len(heard) :].strip(), "yellow"
    if not as_written:
        yield "written", text, "dim"


def _notes(start: SessionStarted, turn: TurnRecord) -> Iterator[str]:
    if early := early_by(start, turn):
        yield f"turnComplete came {millis(early)} before the audio"
    if turn.heard_is_estimate:
        yield "where the heard text ends is an estimate"
    if turn.guessed:
        yield "that some of the audio belongs to this turn is a guess"
    if turn.suspected_cut:
        yield "it stops in mid-sentence: the provider may have cut it off"
    if turn.continues:
        yield f"it continues turn {turn.continues}"
    if turn.retries:
        yield f"it was asked for {turn.retries + 1} times"
    if turn.detail:
        yield turn.detail
