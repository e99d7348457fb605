"""`demo`: a tour that needs no key."""

import shlex
from typing import Annotated

import typer

from orchestrator.analysis.replay import replay
from orchestrator.cli.arguments import db_option
from orchestrator.cli.commands.show import print_call
from orchestrator.cli.output import FINDING, printable
from orchestrator.testing import tour
from orchestrator.testing.clock import run_virtual
from turn_events import open_log, open_session
from turn_events.log.address import Address

DEMO_DB = Address("demo.db")


def demo(
    db: Annotated[Address, db_option("the calls")] = DEMO_DB,
) -> None:
    """Record, show and replay two simulated calls."""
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
    print(f"3. The point: turnComplete comes {low}-{high} s before the audio\n")
    print(f"  A client that stops at turnComplete hears {heard.naive} of {heard.cues} cues.")
    print(f"  turn-orchestrator hears {heard.ours} of {heard.cues} cues.")
    print(f"\nNext: orchestrator show {printable(shlex.quote(str(db)))}")
    if not identical or heard.ours < heard.cues:
        raise typer.Exit(FINDING)


async def _record(db: Address) -> tuple[str, str, tour.Comparison]:
    async with open_log(db) as log:
        return await tour.barge_in(log), await tour.commentary(log), await tour.compare_clients()
