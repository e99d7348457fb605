"""The actions of a whole log, for an operator."""

from os import PathLike
from typing import Any

from orchestrator.analysis.summary import summarize
from turn_events import LogError, claims, open_session, open_sessions, stop_action
from turn_events.address import Address

_CERTAINTY = {"unknown": 1, "failed": 1, "executed": 2}


def list_actions(path: str | PathLike[str], prefix: str | None = None) -> list[dict[str, Any]]:
    """Each action once, as the last session that knew it left it.

    One that began in a session with no ending is `unknown`: it may still be running, or its
    process may have died before or after the side effect.
    """
    taken = claims(path)
    found: dict[str, dict[str, Any]] = {}
    for session in [open_session(path, prefix)] if prefix else open_sessions(path):
        if all(tool.read_only for tool in session.start.tools) and not session.start.resumes:
            continue
        for action in summarize(session).tools.actions.values():
            report = action.report() | {"session": session.start.session}
            claim = taken.get(action.key)
            if action.pending and claim == "stop":
                report |= {"state": "cancelled", "reason": "operator"}
            elif action.state in ("confirmed", "running") or (action.pending and claim == "run"):
                report |= {"state": "unknown", "reason": "no_outcome"}
            # A second resumption of one session must not hide what the first did.
            earlier = found.get(action.key, {}).get("state", "")
            if _CERTAINTY.get(report["state"], 0) >= _CERTAINTY.get(earlier, 0):
                found[action.key] = report
    return list(found.values())


def stop(path: str | PathLike[str], key: str) -> tuple[dict[str, Any], bool]:
    """Stop the action that `key` names, in full or as `SESSION-PREFIX-NUMBER`. True if in time."""
    prefix, _, number = key.strip().lower().rpartition("-")
    named = [
        action
        for action in list_actions(path)
        if action["key"].startswith(prefix) and action["key"].endswith(f"-{number}")
    ]
    if len(named) != 1:
        raise LogError(f"{Address(path)}: {len(named) or 'no'} actions match {key!r}")
    action = named[0]
    if action["state"] != "proposed":
        return action, action["state"] in ("cancelled", "declined", "expired")
    if stop_action(path, action["key"]):
        return action | {"state": "cancelled", "reason": "operator"}, True
    return action | {"state": "unknown", "reason": "no_outcome"}, False
