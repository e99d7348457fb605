"""`replay`: does today's core decide as the log says?"""

from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec.structs import asdict

from orchestrator.analysis import replay as replays
from orchestrator.analysis.what_if import what_if
from orchestrator.cli.arguments import (
    AsJson,
    EverySession,
    SessionPrefix,
    Source,
    option,
    policy_field,
)
from orchestrator.cli.batch import Batch, Dask, Workers, chosen_calls
from orchestrator.cli.output import complain, print_json, printable
from orchestrator.core.policy import read_policy
from orchestrator.errors import ConfigError, blaming
from orchestrator.ledger.ledger import Ledger
from orchestrator.version import VERSION
from turn_events import Event, LogError, StoredSession


def replay(
    source: Source,
    session: SessionPrefix = None,
    every: EverySession = False,
    settings: Annotated[
        list[str] | None,
        option(
            "KEY=VALUE",
            "Try another policy, and exit 1 if an outward decision changes. From there on the "
            "results are hypothetical, and playback is that of an ideal speaker. Repeatable.",
            "--set",
        ),
    ] = None,
    workers: Workers = None,
    dask: Dask = None,
    as_json: AsJson = False,
) -> None:
    """Run today's turn rules over a recorded call.

    Exit 1 at the first decision that differs. A missing event, and a deadline that passes without
    its timer, are differences too. If another version recorded the call it is named, and --json
    has it as `recorded_by`.

    A recorder's log holds Pipecat's or LiveKit's decisions, so it is refused, and --all skips it.
    """
    changes = dict(map(_setting, settings or ()))
    with blaming("--set", ValueError):
        read_policy(changes)
    batch, reports, skipped = Batch(workers, dask), [], []
    calls = chosen_calls(source, session, every)
    for report, ledger in batch.calls(partial(_replay, changes, every), calls):
        if "identical" not in report:
            skipped.append(report["session"])
            continue
        reports.append(report)
        if not as_json and ledger:
            _print_trial(report, ledger)
        elif not as_json:
            _print_comparison(report)
    if skipped:
        complain(f"skipped {len(skipped)} from a recorder: a host's logic cannot be re-run")
    if len(skipped) == len(calls):
        raise LogError(f"{source}: holds no sessions to replay")
    identical = not batch.failed and all(report["identical"] for report in reports)
    if as_json and (every or reports):
        whole = {"identical": identical, "sessions": reports, "skipped": skipped}
        print_json(whole | {"failed": batch.failed} if every else reports[0])
    batch.exit(finding=not identical)


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ConfigError(f"--set {text}: write it as KEY=VALUE, such as quiet_ms=800")
    return policy_field(key), value.strip().lower()


def _replay(
    changes: dict[str, str], skips_hosts: bool, call: StoredSession
) -> tuple[dict[str, Any], Ledger | None]:
    """One call's report and, under another policy, its turns. It may run in another process."""
    if skips_hosts and call.start.host:
        return {"session": call.start.session}, None
    if changes:
        return _try_policy(call, changes)
    result = replays.replay(call)
    report = {"session": result.session, "identical": result.identical, **asdict(result)}
    return report | {"recorded_by": call.start.version}, None


def _try_policy(call: StoredSession, changes: dict[str, str]) -> tuple[dict[str, Any], Ledger]:
    result = what_if(call, changes)
    change = result.change
    report = result.replayed.report()
    for turn in report["turns"]:
        last_ms = max(turn["timings_ms"].values())
        turn["hypothetical"] = change is not None and last_ms * 1000 >= change.t
    report |= {"identical": change is None, "hypothetical": change is not None, "change": change}
    return report, result.replayed


def _print_comparison(report: dict[str, Any]) -> None:
    name, found = printable(report["session"][:8]), report["divergence"]
    if found is None:
        print(f"{name}: identical, {report['events']} events")
    else:
        print(f"{name}: diverges at event {found.seq}: {printable(found.problem)}")
        _print_events(after=found.cause, recorded=found.recorded, replayed=found.replayed)
        if (version := printable(report["recorded_by"])) != VERSION:
            print(f"  Version {version} recorded this call. The rules of {VERSION} may differ.")


def _print_trial(report: dict[str, Any], ledger: Ledger) -> None:
    from orchestrator.cli.render.turns import print_turns

    name, change = printable(report["session"][:8]), report["change"]
    if change is None:
        print(f"{name}: no outward decision changes, so these results are exact")
    else:
        print(f"{name}: exact until {change.t / 1e6:.3f} s, hypothetical after this change:")
        _print_events(recorded=change.recorded, replayed=change.replayed)
    print()
    print_turns(ledger)


def _print_events(**events: Event | None) -> None:
    for label, event in events.items():
        text = msgspec.json.encode(event).decode() if event else "nothing"
        print(f"  {label + ':':<9} {printable(text)}")
