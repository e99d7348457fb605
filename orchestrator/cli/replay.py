"""`replay`: does today's core decide as the log says?"""

from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
import typer

from orchestrator.analysis import replay as replays
from orchestrator.analysis.what_if import what_if
from orchestrator.cli.common import (
    FINDING,
    AsJson,
    SessionPrefix,
    Source,
    complain,
    print_json,
    printable,
)
from orchestrator.runtime.ports import ConfigError
from turn_events import Event, LogError, StoredSession, open_session, open_sessions


def replay(
    source: Source,
    session: SessionPrefix = None,
    every: Annotated[bool, typer.Option("--all", help="Replay every session.")] = False,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Try another policy. May be repeated."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run today's turn rules over a recorded call. Exit 1 at the first decision that differs."""
    if every and session:
        raise ConfigError("give either --all or --session")
    changes = dict(map(_setting, settings or ()))
    calls: Iterable[StoredSession] = (
        open_sessions(source) if every else [open_session(source, session)]
    )
    reports, skipped = [], []
    for call in calls:
        if every and call.start.host:
            skipped.append(call.start.session)
            continue
        reports.append(_try_policy(call, changes, as_json) if changes else _compare(call, as_json))
    if skipped:
        complain(f"skipped {len(skipped)} from a recorder: a host's logic cannot be re-run")
    if not reports:
        raise LogError(f"{source}: holds no sessions{' to replay' if skipped else ''}")
    identical = all(report["identical"] for report in reports)
    if as_json:
        whole = {"identical": identical, "sessions": reports, "skipped": skipped}
        print_json(whole if every else reports[0])
    if not identical:
        raise typer.Exit(FINDING)


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ConfigError(f"--set {text}: write it as KEY=VALUE, such as quiet_ms=800")
    return key.strip().lower().removeprefix("policy."), value.strip().lower()


def _compare(call: StoredSession, quiet: bool) -> dict[str, Any]:
    result = replays.replay(call)
    name, found = printable(result.session[:8]), result.divergence
    if not quiet and found is None:
        print(f"{name}: identical, {result.events} events")
    elif not quiet and found is not None:
        print(f"{name}: diverges at event {found.seq}: {printable(found.problem)}")
        _print_events(after=found.cause, recorded=found.recorded, replayed=found.replayed)
    return {
        "session": result.session,
        "identical": result.identical,
        "events": result.events,
        "divergence": found,
    }


def _try_policy(call: StoredSession, changes: dict[str, str], quiet: bool) -> dict[str, Any]:
    from orchestrator.cli.render.turns import print_turns

    result = what_if(call, changes)
    name, change = printable(call.start.session[:8]), result.change
    if not quiet:
        if change is None:
            print(f"{name}: no outward decision changes, so these results are exact")
        else:
            print(f"{name}: exact until {change.t / 1e6:.3f} s, hypothetical after this change:")
            _print_events(recorded=change.recorded, replayed=change.replayed)
        print()
        print_turns(result.replayed)
    report = result.replayed.report()
    for turn in report["turns"]:
        last_ms = max(turn["timings_ms"].values())
        turn["hypothetical"] = change is not None and last_ms * 1000 >= change.t
    return report | {
        "identical": change is None,
        "hypothetical": change is not None,
        "change": change,
    }


def _print_events(**events: Event | None) -> None:
    for label, event in events.items():
        text = msgspec.json.encode(event).decode() if event else "nothing"
        print(f"  {label + ':':<9} {printable(text)}")
