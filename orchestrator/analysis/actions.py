"""The actions of a whole log, for an operator."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from os import PathLike
from typing import Any

from orchestrator.analysis.summary import summarize
from turn_events import LogError, claims, open_session, open_sessions, stop_action
from turn_events.log.address import Address
from turn_events.log.store import Claims, ListedSession, StoredSession

_CERTAINTY = {"unknown": 1, "failed": 1, "executed": 2}
_STOPPED = {"state": "cancelled", "reason": "operator"}
_BEGUN = {"state": "unknown", "reason": "no_outcome"}


Report = dict[str, Any]
Each = Callable[
    [Callable[[StoredSession], list[Report]], list[ListedSession]], Iterable[list[Report]]
]
"""`map`, or one that passes over the calls that cannot be read."""


def list_actions(
    path: str | PathLike[str], prefix: str | None = None, each: Each = map
) -> list[Report]:
    """Each action once, as the last session that knew it left it.

    One that began in a session with no ending is `unknown`: it may still be running, or its
    process may have died before or after the side effect.
    """
    taken = claims(path)
    sessions = [open_session(path, prefix)] if prefix else list(open_sessions(path))
    found: dict[str, Report] = {}
    for report in chain.from_iterable(each(partial(_actions_of, taken), sessions)):
        # A second resumption of one session must not hide what the first did.
        earlier = found.get(report["key"], {}).get("state", "")
        if _CERTAINTY.get(report["state"], 0) >= _CERTAINTY.get(earlier, 0):
            found[report["key"]] = report
    return list(found.values())


def _actions_of(taken: Claims, session: StoredSession) -> list[Report]:
    reports = []
    for action in summarize(session).tools.actions.values():
        report = action.report() | {"session": session.start.session}
        claim = taken.get(action.key)
        if action.pending and claim == "stop":
            report |= _STOPPED
        elif action.state in ("confirmed", "running") or (action.pending and claim == "run"):
            report |= _BEGUN
        reports.append(report)
    return reports


def stop(path: str | PathLike[str], key: str, each: Each = map) -> tuple[Report, bool]:
    """Stop the action that `key` names, in full or as `SESSION-PREFIX-NUMBER`. True if in time."""
    prefix, _, number = key.strip().lower().rpartition("-")
    named = [
        action
        for action in list_actions(path, each=each)
        if action["key"].startswith(prefix) and action["key"].endswith(f"-{number}")
    ]
    if len(named) != 1:
        raise LogError(f"{Address(path)}: {len(named) or 'no'} actions match {key!r}")
    action = named[0]
    if action["state"] != "proposed":
        return action, action["state"] in ("cancelled", "declined", "expired")
    if stop_action(path, action["key"]):
        return action | _STOPPED, True
    return action | _BEGUN, False
