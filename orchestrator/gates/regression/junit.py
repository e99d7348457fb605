"""A verdict as JUnit XML: a suite for each candidate, and a case for each scenario."""

from orchestrator.gates.regression.markup import as_text
from orchestrator.gates.regression.rules import Candidate, Finding, Verdict


def junit(verdict: Verdict) -> str:
    suites = [_suite(candidate, verdict) for candidate in verdict.candidates]
    head = '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="regression gate">\n'
    return f"{head}{''.join(suites)}</testsuites>\n"


def _suite(candidate: Candidate, verdict: Verdict) -> str:
    cases: dict[str, list[Finding]] = {it.scenario_id: [] for it in verdict.scenarios}
    if not candidate.name:
        cases.clear()
    for finding in candidate.findings:
        cases.setdefault(finding.scenario_id, []).append(finding)
    failures = len({it.scenario_id for it in candidate.findings if it.severity == "FAIL"})
    name = as_text(candidate.name or "(no candidate)")
    body = "".join(_case(name, *case) for case in cases.items())
    counts = f'tests="{len(cases)}" failures="{failures}" errors="0"'
    return f'<testsuite name="{name}" {counts}>\n{body}</testsuite>\n'


def _case(suite: str, scenario: str, findings: list[Finding]) -> str:
    failed = [it for it in findings if it.severity == "FAIL"]
    reviewed = [it for it in findings if it.severity == "REVIEW"]
    body = ""
    if failed:
        rules = ", ".join(dict.fromkeys(it.rule for it in failed))
        body += f'<failure type="{failed[0].rule}" message="{rules}">{_lines(failed)}</failure>'
    if reviewed:
        body += f"<system-out>{_lines(reviewed)}</system-out>"
    name = as_text(scenario or "(no scenario)")
    return f'<testcase classname="{suite}" name="{name}">{body}</testcase>\n'


def _lines(findings: list[Finding]) -> str:
    return "\n".join(
        as_text(f"{it.severity} {it.rule}: {it.detail}{it.session and f' (session {it.session})'}")
        for it in findings
    )
