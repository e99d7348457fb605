"""`show`: a recorded call's turns, waterfall and events."""

import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.analysis.browse.selection import (
    Folder,
    Selection,
    Step,
    event_types,
    read_steps,
    steps_of,
)
from orchestrator.analysis.browse.why import explain
from orchestrator.analysis.summary import events_of, summarize
from orchestrator.cli.arguments import AsJson, SessionPrefix, Source, option
from orchestrator.cli.files import check_output, replacing
from orchestrator.cli.output import complain, print_json
from orchestrator.cli.render.events import EventRows
from orchestrator.cli.render.transcript import print_transcript
from orchestrator.cli.render.turns import print_title, print_turns
from orchestrator.cli.render.waterfall import print_waterfall
from orchestrator.cli.render.why import print_why
from orchestrator.errors import ConfigError
from orchestrator.ledger.ledger import Ledger
from turn_events.log.address import Address
from turn_events.log.reader import open_session
from turn_events.log.store import StoredSession

POLL_S = 0.1
POLLS_PER_RUN = 10
"""A followed call's routine traffic is printed at least this often."""

# A followed call's columns leave room for this many events and microseconds.
_FOLLOWED_SIZE = (999_999, 3_600_000_000)
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,9})?"
_AMOUNT = re.compile(rf"({_NUMBER}) *(ms|s|m|h|)")
_CLOCK = re.compile(rf"(?:([0-9]{{1,6}}):)?([0-9]{{1,6}}):({_NUMBER})")
_UNIT_US = {"": 1000, "ms": 1000, "s": 10**6, "m": 60 * 10**6, "h": 3600 * 10**6}


def show(
    source: Source,
    session: SessionPrefix = None,
    turn: Annotated[
        list[int] | None,
        option("N", "Only this turn, and the inputs that decided something about it. Repeatable."),
    ] = None,
    types: Annotated[
        list[str] | None,
        option(
            "NAME",
            "Only these events, such as cue,turn_ended. An input keeps its decisions, and a "
            "decision its input. Repeatable.",
            "--type",
        ),
    ] = None,
    since: Annotated[
        str | None, option("TIME", "From this time on: 1500 (ms), 1.5s, 2m or 1:30.")
    ] = None,
    until: Annotated[str | None, option("TIME", "Up to and including this time.")] = None,
    whole: Annotated[
        bool,
        typer.Option(
            "--whole",
            help="List every event in full. Otherwise runs of audio, text and other routine "
            "events fold into one line, and values are cut at 200 characters.",
        ),
    ] = False,
    no_events: Annotated[bool, typer.Option("--no-events", help="Leave out the events.")] = False,
    follow: Annotated[
        bool,
        typer.Option(
            "--follow",
            help="Print a live call's events as they are stored, and its turns when it ends or at "
            "Ctrl-C. A call whose process was killed looks live, so it waits for Ctrl-C.",
        ),
    ] = False,
    why: Annotated[
        int | None,
        option("SEQ", "Explain the event with this number, and give the state after it."),
    ] = None,
    html: Annotated[
        Path | None,
        option(
            "FILE",
            "Write a page with a timeline and playback, which only you can read. The filters "
            "narrow it too.",
        ),
    ] = None,
    transcript: Annotated[
        bool, typer.Option("--transcript", help="Only who said what and when, and the usage.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show a call: its turns, a waterfall and its events.

    "1st audio" counts from a turn's request, or from its opening if it had none. A turn that has
    not ended is "open", and one that was handed on unspoken is "as text". "written" is the model's
    text where it differs from what was spoken, "had" is the instructions and tools once the call
    has changed them, and "context" is what the context hook gave.

    --json prints the report that `run --json` prints, which has `turns`, `transcript`, `usage`, and
    each set of instructions and tools under `stages`. With --type, --since, --until or --whole it
    adds an `event_list`, whose times are microseconds. With --follow it prints one event a line
    and no report. With --why it prints `chain`, `decisions`, `state` and `no_state`.

    Lines fit the terminal or COLUMNS, down to 40 columns, and are 80 wide in a pipe. NO_COLOR
    turns colour off. Control characters in stored text are shown as escapes.

    The waterfall needs a terminal that draws block characters one cell wide. Memory grows with a
    call's turns and text, and not with its events.
    """
    selection = _selection(turn or [], types or [], since, until)
    if why is not None and (follow or selection != Selection()):
        raise ConfigError("--why explains one event, so it takes no filter and no --follow")
    if follow and no_events:
        raise ConfigError("--follow prints events, so it cannot go with --no-events")
    if html and (follow or as_json or no_events or why is not None):
        raise ConfigError("--html takes no --why, --follow, --json or --no-events")
    if transcript and (html or follow or why is not None or selection != Selection()):
        raise ConfigError("--transcript takes no filter, --why, --follow or --html")
    stored = open_session(source, session)
    if transcript and as_json:
        report = summarize(stored).report()
        print_json({key: report[key] for key in ("session", "transcript", "usage")})
    elif transcript:
        print_transcript(summarize(stored))
    elif html:
        _write_page(stored, selection, whole, html, source)
    elif why is not None and as_json:
        print_json(explain(stored, why))
    elif why is not None:
        print_why(stored.start, explain(stored, why), whole)
    elif follow and as_json:
        _follow_as_json(stored, selection)
    elif follow:
        _follow(stored, selection, whole)
    elif as_json:
        _print_report(stored, selection, not no_events and bool(whole or types or since or until))
    else:
        print_call(stored, events=not no_events, selection=selection, whole=whole)


def print_call(
    session: StoredSession, *, events: bool, selection: Selection | None = None, whole: bool = False
) -> None:
    """The header, the table of turns, the waterfall and, if asked for, the event list."""
    selection = selection or Selection()
    ledger = _summary(session, selection)
    turns = selection.turns_of(ledger)
    print_turns(ledger, turns)
    print_waterfall(ledger, turns)
    if not events:
        return
    rows = EventRows(session.start, ledger.events - 1, ledger.duration, whole)
    rows.print_heading("Events")
    sys.stdout.flush()
    steps, folder = selection.steps(_steps(session, ledger)), Folder()
    if not rows.print_all(steps if whole else folder.fold(steps)) + rows.print_all(folder.close()):
        rows.screen.write("No event matches.")


def _write_page(
    session: StoredSession, selection: Selection, whole: bool, path: Path, source: Address
) -> None:
    from orchestrator.analysis.browse.listing import Listing
    from orchestrator.cli.render.page import write_page

    check_output(path, source)
    listing = Listing(session, selection, whole, measure=True)
    listing.read()
    _check_turns(listing.ledger, selection)
    with replacing(path) as file:
        left_out = write_page(listing, file)
    if left_out:
        complain(left_out)


def _selection(
    turns: list[int], types: list[str], since: str | None, until: str | None
) -> Selection:
    names = (name.strip() for listed in types for name in listed.split(","))
    selection = Selection(
        frozenset(turns),
        event_types(filter(None, names)),
        0 if since is None else _time("--since", since),
        # Times are shown in whole milliseconds, so one that is copied includes its event.
        None if until is None else _time("--until", until) // 1000 * 1000 + 999,
    )
    if selection.is_past(selection.since):
        raise ConfigError(f"--since {since} is later than --until {until}")
    return selection


def _time(option: str, text: str) -> int:
    if amount := _AMOUNT.fullmatch(text.strip().lower()):
        return int(Decimal(amount[1]) * _UNIT_US[amount[2]])
    if clock := _CLOCK.fullmatch(text.strip()):
        parts = zip(clock.groups("0"), "hms", strict=True)
        return int(sum(Decimal(part) * _UNIT_US[unit] for part, unit in parts))
    raise ConfigError(f"{option}: {text!r} is not a time such as 1500 (ms), 1.5s or 1:30")


def _summary(session: StoredSession, selection: Selection) -> Ledger:
    ledger = summarize(session)
    _check_turns(ledger, selection)
    return ledger


def _check_turns(ledger: Ledger, selection: Selection) -> None:
    if missing := selection.turns - ledger.turns.keys():
        held = f"turns 1 to {max(ledger.turns)}" if ledger.turns else "no turns"
        raise ConfigError(f"there is no turn {min(missing)}: this call has {held}")


def _steps(session: StoredSession, ledger: Ledger) -> Iterator[Step]:
    """The events that the ledger has seen, though the log has grown since."""
    return steps_of(islice(events_of(session), ledger.events), ledger)


def _print_report(session: StoredSession, selection: Selection, with_events: bool) -> None:
    ledger = _summary(session, selection)
    report = ledger.report()
    if selection.turns:
        report["turns"] = [turn for turn in report["turns"] if turn["id"] in selection.turns]
    if not with_events:
        print_json(report)
        return
    # One object, written a value at a time, so that the events need not fit in memory.
    for place, (key, value) in enumerate(report.items()):
        sys.stdout.write(f'{"," if place else "{"}"{key}":')
        print_json(value)
    print(',"event_list":[')
    for place, event in enumerate(selection.events(_steps(session, ledger))):
        sys.stdout.write("," if place else " ")
        print_json(event)
    print("]}")


def _follow(session: StoredSession, selection: Selection, whole: bool) -> None:
    ledger, folder = Ledger(session.start), Folder()
    rows = EventRows(session.start, *_FOLLOWED_SIZE, whole)
    print_title(rows.screen, session.start)
    rows.print_heading("Events")
    with suppress(KeyboardInterrupt):
        for poll, news in enumerate(_polls(session, ledger, selection), 1):
            steps = selection.steps(news)
            rows.print_all(steps if whole else folder.fold(steps))
            if poll % POLLS_PER_RUN == 0:
                rows.print_all(folder.close())
    rows.print_all(folder.close())
    rows.screen.line()
    print_turns(ledger, selection.turns_of(ledger))


def _follow_as_json(session: StoredSession, selection: Selection) -> None:
    with suppress(KeyboardInterrupt):
        for news in _polls(session, Ledger(session.start), selection):
            for event in selection.events(news):
                print_json(event)


def _polls(
    session: StoredSession, ledger: Ledger, selection: Selection
) -> Iterator[Iterable[Step]]:
    """What is new at each look, until the call ends or passes the selection. Feeds the ledger."""
    while True:
        yield read_steps(session, ledger)
        sys.stdout.flush()
        if ledger.ended or selection.is_past(ledger.duration):
            return
        time.sleep(POLL_S)
