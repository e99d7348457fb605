"""`import`, `export` and `schema`: moving calls in and out."""

import sys
from pathlib import Path
from typing import Annotated

import anyio
import msgspec
import typer

import turn_events
from orchestrator.cli.arguments import (
    CALLS_DB,
    AsJson,
    SessionPrefix,
    Source,
    StoreAudio,
    argument,
    choice,
    db_option,
    option,
)
from orchestrator.cli.files import check_output, replacing
from orchestrator.cli.output import complain, print_json, printable
from orchestrator.cli.render.screen import counted
from orchestrator.errors import ConfigError
from orchestrator.ledger.ledger import Ledger
from turn_events.log.address import Address
from turn_events.log.store import StoredSession


def import_frames(
    file: Annotated[Path, argument("FILE", "A frame log, or a .har file.")],
    provider: Annotated[str, choice("gemini|openai", "The service.", "--from")],
    db: Annotated[Address, db_option("the call")] = CALLS_DB,
    audio: StoreAudio = False,
    as_json: AsJson = False,
) -> None:
    """Turn another client's recorded WebSocket traffic into a call.

    A .har file from a Chromium browser gives one call for each matching connection. A frame log
    has one JSON object a line: a `direction` ("sent", "received" or "close"), the frame as `data`,
    and optionally `at`, in seconds. The data of a close is its `code` and `reason`. Without `at`,
    times are estimated, and `show` says so.

    Playback is that of an ideal speaker, which stops where an OpenAI client truncated a reply. A
    turn that is still arriving when the recording stops is `interrupted`.
    """
    from orchestrator.analysis.importing import read_traffic, store_traffic

    async def store() -> list[Ledger]:
        async with turn_events.open_log(db, audio=audio) as log:
            return [await store_traffic(traffic, log) for traffic in calls]

    calls = read_traffic(file, provider)
    ledgers = anyio.run(store)
    for ledger in ledgers:
        for problem in dict.fromkeys(fault.detail for fault in ledger.faults):
            complain(f"{file}: {problem}")
        if not as_json:
            counts = counted(len(ledger.turns), "turn"), counted(ledger.events, "event")
            print(f"{ledger.start.session[:8]}: {', '.join(counts)}")
    if as_json:
        print_json(ledgers[-1].report() | {"sessions": [it.start.session for it in ledgers]})


def export(
    source: Source,
    output: Annotated[Path, option("FILE", "Write it here. - is stdout.", "-o", "--output")] = Path(
        "-"
    ),
    session: SessionPrefix = None,
    raw: Annotated[bool, typer.Option("--raw", help="Keep the words and stored audio.")] = False,
    wav: Annotated[
        Path | None,
        option(
            "FILE",
            "Write the audio as heard, in 16-bit stereo at the bot's sample rate: user left, bot "
            "right. - is stdout. A microphone at another rate needs the `audio` extra.",
        ),
    ] = None,
    scenario: Annotated[
        bool, typer.Option("--scenario", help="Write one turn as a scenario for `gate`.")
    ] = False,
    turn: Annotated[int | None, option("N", "The scenario's turn. [default: last]")] = None,
    names: Annotated[
        list[str] | None, option("NAME", "A name to replace in it. Repeatable.", "--name")
    ] = None,
) -> None:
    """Write a call as JSON Lines, with every word masked unless --raw.

    It has one event a line, whose JSON Schema `schema` prints. Audio is left out unless --raw.

    Only you can read the file that it writes. A scenario has `[email]`, `[phone]`, `[card]` and
    `[name]` in place of what it hides, and holds no tool calls or results.
    """
    if raw if scenario else turn is not None or names:
        raise ConfigError("--turn and --name go with --scenario, and --raw does not")
    if wav and (raw or scenario or output != Path("-")):
        raise ConfigError("--wav names the file to write, and takes no -o, --raw or --scenario")
    call = turn_events.open_session(source, session)
    output = wav or output
    check_output(output, source)
    if scenario:
        _export_scenario(call, output, turn, names or [])
        return
    with replacing(output) as file:
        if wav:
            from orchestrator.analysis.heard_audio.wav import write_wav

            done = f"{write_wav(call, file):.1f} s, the user on the left and the bot on the right"
        else:
            count = turn_events.export(call, file, raw=raw)
            done = f"{count} events, {'with their words' if raw else 'masked'}"
    print(done, file=sys.stderr)


def _export_scenario(call: StoredSession, output: Path, turn: int | None, names: list[str]) -> None:
    """Write a recorded turn as a scenario, and give an account of the words that it keeps."""
    from orchestrator.gates.regression.files import to_json
    from orchestrator.gates.regression.recorded import scenario_of
    from orchestrator.text.redaction import Redactor

    if output.is_file():
        raise ConfigError(f"{output}: it exists already, and may hold scenarios; name another file")
    redactor = Redactor(names)
    scenario = scenario_of(call, turn, redactor)
    with replacing(output) as file:
        file.write(to_json([scenario]))
    replaced = ", ".join(f"{count} [{kind}]" for kind, count in redactor.replaced.items())
    lines = [
        f"Replaced: {replaced or 'nothing'}. Read what was kept before you share it:",
        *(f"  {it.role}: {it.text}" for it in scenario.heard_history),
        f"  user: {scenario.user_text}",
        *(f"  tool {it.name}: {it.description}" for it in scenario.tool_declarations or ()),
        "Fill in `expected`: until then any answer passes.",
    ]
    print("\n".join(map(printable, lines)), file=sys.stderr)


def schema() -> None:
    """Print the JSON Schema of an exported event."""
    print(msgspec.json.format(msgspec.json.encode(turn_events.json_schema())).decode())
