"""`check`: did a call keep its invariants, and what would a listener have noticed?"""

from orchestrator.analysis import check as checks
from orchestrator.cli.arguments import AsJson, EverySession, SessionPrefix, Source
from orchestrator.cli.batch import Batch, Dask, Workers, chosen_calls
from orchestrator.cli.output import complain, print_json, printable
from turn_events import StoredSession, Unknown


def check(
    source: Source,
    session: SessionPrefix = None,
    every: EverySession = False,
    workers: Workers = None,
    dask: Dask = None,
    as_json: AsJson = False,
) -> None:
    """Test a recorded call's invariants, and diagnose what went wrong.

    Exit 1 on a violation.
    """
    batch, reports = Batch(workers, dask), []
    for name, findings, unknown in batch.calls(_check, chosen_calls(source, session, every)):
        violations = sum(finding.severity == "violation" for finding in findings)
        reports.append({"session": name, "ok": not violations, "findings": findings})
        if not as_json:
            counts = f"violations: {violations}, diagnoses: {len(findings) - violations}"
            print(f"{printable(name[:8])}: {counts}")
            _print_findings(findings)
        if unknown:
            complain(
                f"{name[:8]}: this version cannot read event {unknown.seq} ({unknown.name}), "
                "so the violations may not be real"
            )
    ok = not batch.failed and all(report["ok"] for report in reports)
    if as_json and (every or reports):
        print_json({"ok": ok, "sessions": reports, "failed": batch.failed} if every else reports[0])
    batch.exit(finding=not ok)


def _check(call: StoredSession) -> tuple[str, list[checks.Finding], Unknown | None]:
    """With violations comes the first unknown event, whose absence may be all that they show."""
    findings = checks.check(call)
    blocks = call.blocks() if any(it.severity == "violation" for it in findings) else ()
    unknown = (event for block in blocks for event in block if isinstance(event, Unknown))
    return call.start.session, findings, next(unknown, None)


def _print_findings(findings: list[checks.Finding]) -> None:
    for finding in findings:
        turn = f"turn {finding.turn}, " if finding.turn else ""
        events = " ".join(map(str, finding.seqs))
        print(f"  {finding.severity} {finding.kind} ({turn}events {events})")
        print(f"    {printable(finding.message)}")
        print(f"    Remedy: {finding.remedy}")
