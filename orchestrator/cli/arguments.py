"""The arguments and options that several commands take."""

from typing import Annotated, Any

import typer

from turn_events.log.address import Address

CALLS_DB = Address("calls.db")
BOT_HELP = "A TOML file, module:attribute or path.py:attribute."
SESSION_HELP = "The start of a call's id."

Source = Annotated[
    Address,
    typer.Argument(
        metavar="SOURCE", parser=Address, help="A database's file or URL, or an exported .jsonl."
    ),
]
Database = Annotated[
    Address, typer.Argument(metavar="DB", parser=Address, help="A database's file or URL.")
]
SessionPrefix = Annotated[
    str | None, typer.Option("--session", metavar="ID", help=f"{SESSION_HELP} [default: latest]")
]
OnlySession = Annotated[
    str | None, typer.Option("--session", metavar="ID", help=f"{SESSION_HELP} [default: all]")
]
EverySession = Annotated[bool, typer.Option("--all", help="Every call.")]
StoreAudio = Annotated[bool, typer.Option("--audio", help="Store the audio in the log.")]
Port = Annotated[int, typer.Option(metavar="N", help="The port to listen on. 0 takes a free one.")]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def db_option(what: str) -> Any:
    """`--db`, whose type is `Address`: a `Path` would mangle a URL and show its password."""
    return typer.Option(metavar="DB", parser=Address, help=f"Record {what} in this file or URL.")


def choice(metavar: str, text: str, *names: str) -> Any:
    """An option that is one of a few words, in any case. What takes it says if it is wrong."""
    return typer.Option(*names, metavar=metavar, parser=str.lower, help=text)


def policy_field(typed: str) -> str:
    """The name in a `--set`, which may be written as in a bot file."""
    return typed.strip().lower().removeprefix("policy.")
