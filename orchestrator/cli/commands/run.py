"""`run`: play a cue sheet against a bot."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.botfile import load_bot
from orchestrator.cli.arguments import (
    BOT_HELP,
    CALLS_DB,
    AsJson,
    StoreAudio,
    argument,
    db_option,
    option,
)
from orchestrator.cli.bots import bot_file
from orchestrator.cli.files import check_output
from orchestrator.cli.output import FINDING, complain, print_json
from orchestrator.cli.render.turns import print_turns
from orchestrator.cli.stopping import run_until_signal
from orchestrator.ledger.ledger import Ledger
from orchestrator.transports.sheet import read_sheet, run_sheet
from orchestrator.transports.wav import WavSpeaker
from turn_events import Disconnected, Fault, open_log
from turn_events.log.address import Address


def run(
    bot: Annotated[str, argument("BOT", BOT_HELP)],
    sheet: Annotated[Path, argument("SHEET", "What happens, in JSON Lines.")],
    db: Annotated[Address, db_option("the call")] = CALLS_DB,
    wav: Annotated[
        Path | None, option("FILE", "Write what was heard here, from at_ms 0, with silences.")
    ] = None,
    audio: StoreAudio = False,
    user: Annotated[str, option("ID", "Whose call it is, for `forget --user`.")] = "",
    as_json: AsJson = False,
) -> None:
    """Play a cue sheet against a bot, and record the call.

    With --json it prints what `show --json` would.

    Exit 1 after a turn that failed or timed out, a fault, or a connection that could not be had.
    """
    loaded, lines = read_sheet(sheet, load_bot(bot))
    if wav is not None:
        check_output(wav, db, sheet, bot_file(bot), *(line.file for line in lines if line.file))

    async def record() -> Ledger:
        speaker = WavSpeaker(wav, loaded.sample_rate) if wav else None
        async with open_log(db, audio=audio) as log:
            return await run_sheet(loaded, lines, speaker=speaker, log=log, user=user)

    if (ledger := run_until_signal(record, signal.SIGTERM)) is None:
        raise typer.Exit(128 + signal.SIGTERM)
    if as_json:
        print_json(ledger.report())
    else:
        print_turns(ledger)
    failed = [turn for turn in ledger.turns.values() if turn.outcome in ("failed", "timed_out")]
    problems = [fault.detail for fault in ledger.faults]
    problems += [turn.detail or f"turn {turn.id} {turn.outcome}: {turn.reason}" for turn in failed]
    for problem in dict.fromkeys(problems):
        complain(problem)
    if failed or not all(map(_passes, ledger.faults)):
        raise typer.Exit(FINDING)


def _passes(fault: Fault | Disconnected) -> bool:
    """Trouble that is tried again. A log that loses anything raises on closing."""
    return fault.retrying if isinstance(fault, Disconnected) else fault.part == "recording"
