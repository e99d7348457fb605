"""The arguments and options that several commands take."""

from typing import Annotated, Any

import typer

from turn_events.log.address import Address

CALLS_DB = Address("calls.db")
BOT_HELP = "A TOML file, module:attribute or path.py:attribute."
SESSION_HELP = "The start of a call's id."


def argument(metavar: str, text: str, **more: Any) -> Any:
    return typer.Argument(metavar=metavar, help=text, **more)


def option(metavar: str, text: str, *names: str, **more: Any) -> Any:
    """An option that takes a value. It is named after its parameter, unless `names` are given."""
    return typer.Option(*names, metavar=metavar, help=text, **more)


Source = Annotated[
    Address, argument("SOURCE", "A database's file or URL, or an exported .jsonl.", parser=Address)
]
Database = Annotated[Address, argument("DB", "A database's file or URL.", parser=Address)]
SessionPrefix = Annotated[
    str | None, option("ID", f"{SESSION_HELP} [default: latest]", "--session")
]
OnlySession = Annotated[str | None, option("ID", f"{SESSION_HELP} [default: all]", "--session")]
EverySession = Annotated[bool, typer.Option("--all", help="Every call.")]
StoreAudio = Annotated[bool, typer.Option("--audio", help="Store the audio in the log.")]
Port = Annotated[int, option("N", "The port to listen on. 0 takes a free one.")]
Host = Annotated[str, option("ADDRESS", "The address to listen on.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def db_option(what: str) -> Any:
    """`--db`, whose type is `Address`: a `Path` would mangle a URL and show its password."""
    return option("DB", f"Record {what} in this file or URL.", parser=Address)


def choice(metavar: str, text: str, *names: str) -> Any:
    """An option that is one of a few words, in any case. What takes it says if it is wrong."""
    return option(metavar, text, *names, parser=str.lower)


def policy_field(typed: str) -> str:
    """The name in a `--set`, which may be written as in a bot file."""
    return typed.strip().lower().removeprefix("policy.")
