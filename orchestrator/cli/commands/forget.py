"""`forget`: erasing calls, or their audio."""

import re
import sys
from datetime import timedelta
from typing import Annotated

import typer

import turn_events
from orchestrator.cli.arguments import SESSION_HELP, AsJson, Database, EverySession, option
from orchestrator.cli.output import FINDING, complain, print_json, printable
from orchestrator.cli.render.screen import counted
from orchestrator.errors import ConfigError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def forget(
    db: Database,
    session: Annotated[list[str] | None, option("ID", SESSION_HELP)] = None,
    user: Annotated[list[str] | None, option("ID", "A user's whole id.")] = None,
    older_than: Annotated[
        list[str] | None, option("AGE", "Calls that began longer ago: 90m, 12h, 30d or 8w.")
    ] = None,
    audio_only: Annotated[
        bool, typer.Option("--audio-only", help="Erase only stored audio.")
    ] = False,
    everything: EverySession = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List them; erase nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase the calls that match every selector, for good.

    --session and --user also take the calls that those resumed, or that resumed them, unless you
    add --older-than or --audio-only. A live call goes on unrecorded, and can run no more actions;
    with --audio-only it just stores no more audio. --json prints `sessions`, `audio_only` and
    `dry_run`.

    On SQLite, a reader in mid-read keeps the old bytes alive. After 5 s `forget` says so and
    exits 2. The calls are already unlisted then, and any later `forget` clears the bytes.

    Exit 1 if --session or --user matches nothing.
    """
    if everything == bool(session or user or older_than):
        raise ConfigError("give --session, --user or --older-than, or else --all")
    age = _one("--older-than", older_than)
    ids = turn_events.forget(
        db,
        session=_one("--session", session),
        user=_one("--user", user),
        older_than=None if age is None else _duration(age),
        everything=everything,
        audio_only=audio_only,
        dry_run=dry_run,
    )
    if (session or user) and not ids:
        complain(f"{db}: no session matches, so nothing was forgotten")
        raise typer.Exit(FINDING)
    if as_json:
        print_json({"sessions": ids, "audio_only": audio_only, "dry_run": dry_run})
        return
    for each in ids:
        print(printable(each))
    verb = "Would forget" if dry_run else "Forgot"
    what = "the audio of " * audio_only + counted(len(ids), "session")
    print(f"{verb} {what}", file=sys.stderr)
    if db.url and ids and not dry_run:
        print("The rows are deleted. The server's files may still hold them.", file=sys.stderr)


def _one(option: str, values: list[str] | None) -> str | None:
    """Keeping only the last, as options usually do, would leave calls that seem to be erased."""
    if values and len(values) > 1:
        raise ConfigError(f"{option} can be given only once")
    return values[0] if values else None


def _duration(text: str) -> timedelta:
    # "6M" is refused: whoever types it means months, and minutes would erase far more.
    found = re.fullmatch(r"([0-9]{1,8}) ?([smhdwSHDW])", text.strip())
    if not found:
        raise ConfigError(f"--older-than: {text!r} is not an age such as 90m, 12h, 30d or 8w")
    return timedelta(**{_UNITS[found[2].lower()]: int(found[1])})
