"""`actions`: list side effects, and stop a pending one."""

from typing import Annotated

import msgspec
import typer

from orchestrator.analysis import actions as analysis
from orchestrator.cli.common import FINDING, AsJson, Database, complain, print_json, printable


def actions(
    db: Database,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="Only the session whose id begins so.")
    ] = None,
    stop: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="Stop this pending action, in a live call too."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List actions and their states. Exit 1 if --stop comes too late."""
    stopped = True
    if stop is None:
        found = analysis.list_actions(db, session)
    else:
        action, stopped = analysis.stop(db, stop)
        found = [action]
    if as_json:
        print_json({"actions": found})
    else:
        print(f"{'KEY':<12} {'STATE':<10} {'WHY':<18} CALL" if found else "No actions.")
        for action in found:
            origin, _, number = action["key"].rpartition("-")
            call = f"{action['tool']} {msgspec.json.encode(action['arguments']).decode()}"
            key = f"{origin[:8]}-{number}"
            print(printable(f"{key:<12} {action['state']:<10} {action['reason']:<18} {call}"))
    if not stopped:
        complain(f"too late to stop {stop}: it is {found[0]['state']}")
        raise typer.Exit(FINDING)
