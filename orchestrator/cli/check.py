"""`check`: did a call keep its invariants, and what would a listener have noticed?"""

from collections.abc import Iterable
from typing import Annotated

import typer

from orchestrator.analysis import check as checks
from orchestrator.cli.common import FINDING, AsJson, SessionPrefix, Source, print_json, printable
from orchestrator.runtime.ports import ConfigError
from turn_events import LogError, StoredSession, open_session, open_sessions


def check(
    source: Source,
    session: SessionPrefix = None,
    every: Annotated[bool, typer.Option("--all", help="Check every session.")] = False,
    as_json: AsJson = False,
) -> None:
    """Test a recorded call's invariants, and diagnose what went wrong. Exit 1 on a violation."""
    if every and session:
        raise ConfigError("give either --all or --session")
    calls: Iterable[StoredSession] = (
        open_sessions(source) if every else [open_session(source, session)]
    )
    reports = []
    for call in calls:
        findings = checks.check(call)
        violations = sum(finding.severity == "violation" for finding in findings)
        reports.append({"session": call.start.session, "ok": not violations, "findings": findings})
        if not as_json:
            counts = f"violations: {violations}, diagnoses: {len(findings) - violations}"
            print(f"{printable(call.start.session[:8])}: {counts}")
            _print_findings(findings)
    if not reports:
        raise LogError(f"{source}: holds no sessions")
    ok = all(report["ok"] for report in reports)
    if as_json:
        print_json({"ok": ok, "sessions": reports} if every else reports[0])
    if not ok:
        raise typer.Exit(FINDING)


def _print_findings(findings: list[checks.Finding]) -> None:
    for finding in findings:
        turn = f"turn {finding.turn}, " if finding.turn else ""
        events = " ".join(map(str, finding.seqs))
        print(f"  {finding.severity} {finding.kind} ({turn}events {events})")
        print(f"    {printable(finding.message)}")
        print(f"    Remedy: {finding.remedy}")
