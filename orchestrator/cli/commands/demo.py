"""`demo`: a tour that needs no key."""

import shlex
from typing import Annotated

import typer

from orchestrator.analysis.replay import replay
from orchestrator.cli.arguments import db_option
from orchestrator.cli.commands.show import print_call
from orchestrator.cli.output import FINDING, printable
from orchestrator.cli.render.rerun import Report
from orchestrator.rerun import Options
from orchestrator.rerun.runner import rerun
from orchestrator.testing import MemoryLog, tour
from orchestrator.testing.booking import BookingLlm, CarelessLlm, book_by_phone, booking_bot
from orchestrator.testing.clock import run_virtual
from turn_events import open_log, open_session
from turn_events.log.address import Address

DEMO_DB = Address("demo.db")
CALLERS = range(3, 8)


def demo(
    db: Annotated[Address, db_option("the calls")] = DEMO_DB,
) -> None:
    """Record, show and replay simulated calls, and test a changed bot."""
    cascade, gemini, heard = run_virtual(_record(db))
    identical = True
    for title, name in (
        ("1. Gemini Live, simulated: an early turnComplete, a flush, an interruption", gemini),
        ("2. A cascade, simulated: it talks on after a backchannel, and stops for words", cascade),
    ):
        call = open_session(db, name)
        print(f"{title}\n")
        print_call(call, events=False)
        result = replay(call)
        identical &= result.identical
        print(
            f"\nReplay: {'identical' if result.identical else 'DIVERGES'}, {result.events} events\n"
        )
    low, high = (ms / 1000 for ms in tour.EARLY_MS)
    print(f"3. Late audio: turnComplete comes {low}-{high} s before the audio\n")
    print(f"  A client that stops at turnComplete hears {heard.naive} of {heard.cues} cues.")
    print(f"  turn-orchestrator hears {heard.ours} of {heard.cues} cues.")
    caught = _test_a_new_model()
    print(f"\nNext: orchestrator show {printable(shlex.quote(str(db)))}")
    if not identical or heard.ours < heard.cues or not caught:
        raise typer.Exit(FINDING)


def _test_a_new_model() -> bool:
    print("\n4. Today's bot on last week's calls, as `orchestrator rerun` tests it")
    bookings: list[tuple[str, str]] = []
    log = MemoryLog()
    for caller in CALLERS:
        run_virtual(book_by_phone(booking_bot(bookings), log, caller))
    print(f"\n  {len(CALLERS)} callers phoned a restaurant, and booked {len(bookings)} tables.")
    bookings.clear()
    worse = []
    for title, llm in (
        ("The same bot", BookingLlm()),
        ("A new wording", BookingLlm(wording={"Of course.": "With pleasure."})),
        ("A new model", CarelessLlm()),
    ):
        report, bot = Report(title), booking_bot(bookings, llm)
        for call in log.calls.values():
            report.add(run_virtual(rerun(call, bot, Options()))[0])
        print(f"\n  {title}")
        worse.append([it for it in report.calls if it.verdict == "worse"])
        lines = [line for call in worse[-1] for line in call.describe()]
        print(*(f"    {line}" for line in (*lines, report.summary())), sep="\n")
    print(f"\n  The reruns booked {len(bookings)} tables: the recording answers the tools.")
    return [*map(bool, worse)] == [False, False, True] and not bookings


async def _record(db: Address) -> tuple[str, str, tour.Comparison]:
    async with open_log(db) as log:
        return await tour.barge_in(log), await tour.commentary(log), await tour.compare_clients()
