"""`actions`: list side effects, and stop a pending one."""

from typing import Annotated

import msgspec
import typer

from orchestrator.analysis import actions as analysis
from orchestrator.cli.arguments import AsJson, Database, OnlySession, option
from orchestrator.cli.batch import Batch
from orchestrator.cli.output import FINDING, complain, print_json, printable
from orchestrator.errors import ConfigError


def actions(
    db: Database,
    session: OnlySession = None,
    stop: Annotated[
        str | None, option("KEY", "Stop this pending action, in a live call too.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List actions and their states, or stop one that has yet to run.

    An action that is running in a live call is listed as unknown, since a log alone cannot tell
    that from a crash. A live call notices --stop within half a second, and a stop that succeeds is
    certain. A damaged call is named and skipped.

    Exit 1 if --stop comes too late, and 2 if a listing skipped a call.
    """
    if session and stop is not None:
        raise ConfigError("--stop takes no --session: a key begins with its call's id")
    batch, stopped = Batch(1, None), True
    if stop is None:
        found = analysis.list_actions(db, session, batch.calls)
    else:
        action, stopped = analysis.stop(db, stop, batch.calls)
        found = [action]
    if as_json:
        print_json({"actions": found, "failed": batch.failed})
    else:
        print(f"{'KEY':<12} {'STATE':<10} {'WHY':<18} CALL" if found else "No actions.")
        for action in found:
            origin, _, number = action["key"].rpartition("-")
            call = f"{action['tool']} {msgspec.json.encode(action['arguments']).decode()}"
            key = f"{origin[:8]}-{number}"
            print(printable(f"{key:<12} {action['state']:<10} {action['reason']:<18} {call}"))
    if stop is None:
        batch.exit()
    elif not stopped:
        complain(f"too late to stop {stop}: it is {found[0]['state']}")
        raise typer.Exit(FINDING)
