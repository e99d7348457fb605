"""`import`, `export` and `schema`: moving calls in and out."""

import asyncio
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

import turn_events
from orchestrator.cli.arguments import (
    CALLS_DB,
    AsJson,
    SessionPrefix,
    Source,
    StoreAudio,
    db_option,
)
from orchestrator.cli.files import check_output, replacing
from orchestrator.cli.output import complain, print_json
from orchestrator.cli.render.screen import counted
from orchestrator.errors import ConfigError
from orchestrator.ledger.ledger import Ledger
from turn_events.log.address import Address

if TYPE_CHECKING:
    from orchestrator.analysis.importing import Traffic


def import_frames(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A frame log, or a .har file.")],
    provider: Annotated[str, typer.Option("--from", metavar="gemini|openai", help="The service.")],
    db: Annotated[Address, db_option("the call")] = CALLS_DB,
    audio: StoreAudio = False,
    as_json: AsJson = False,
) -> None:
    """Turn another client's recorded WebSocket traffic into a call."""
    from orchestrator.analysis.importing import read_traffic

    ledgers = asyncio.run(_store(read_traffic(file, provider.lower()), db, audio))
    for ledger in ledgers:
        for problem in dict.fromkeys(fault.detail for fault in ledger.faults):
            complain(f"{file}: {problem}")
        if not as_json:
            counts = counted(len(ledger.turns), "turn"), counted(ledger.events, "event")
            print(f"{ledger.start.session[:8]}: {', '.join(counts)}")
    if as_json:
        print_json(ledgers[-1].report() | {"sessions": [it.start.session for it in ledgers]})


async def _store(calls: "list[Traffic]", db: Address, audio: bool) -> list[Ledger]:
    from orchestrator.analysis.importing import store_traffic

    async with turn_events.open_log(db, audio=audio) as log:
        return [await store_traffic(traffic, log) for traffic in calls]


def export(
    source: Source,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="Write it here. - is stdout.")
    ] = Path("-"),
    session: SessionPrefix = None,
    raw: Annotated[bool, typer.Option("--raw", help="Keep the words and stored audio.")] = False,
    wav: Annotated[
        Path | None,
        typer.Option(
            "--wav", metavar="FILE", help="Write the audio as heard: user left, bot right."
        ),
    ] = None,
    scenario: Annotated[
        bool, typer.Option("--scenario", help="Write one turn as a scenario for `gate`.")
    ] = False,
    turn: Annotated[
        int | None, typer.Option(metavar="N", help="The scenario's turn. [default: last]")
    ] = None,
    names: Annotated[
        list[str] | None,
        typer.Option("--name", metavar="NAME", help="A name to replace in it. Repeatable."),
    ] = None,
) -> None:
    """Write a call as JSON Lines, with every word masked unless --raw."""
    if raw if scenario else turn is not None or names:
        raise ConfigError("--turn and --name go with --scenario, and --raw does not")
    if wav and (raw or scenario or output != Path("-")):
        raise ConfigError("--wav names the file to write, and takes no -o, --raw or --scenario")
    call = turn_events.open_session(source, session)
    output = wav or output
    check_output(output, source)
    if scenario:
        from orchestrator.cli.gate_export import export_scenario

        export_scenario(call, output, turn, names or [])
        return
    with replacing(output) as file:
        if wav:
            from orchestrator.analysis.heard_audio.wav import write_wav

            done = f"{write_wav(call, file):.1f} s, the user on the left and the bot on the right"
        else:
            count = turn_events.export(call, file, raw=raw)
            done = f"{count} events, {'with their words' if raw else 'masked'}"
    print(done, file=sys.stderr)


def schema() -> None:
    """Print the JSON Schema of an exported event."""
    print(msgspec.json.format(msgspec.json.encode(turn_events.json_schema())).decode())
