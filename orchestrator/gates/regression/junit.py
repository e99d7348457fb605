"""JUnit XML. The gate has a suite for each candidate, and a case for each scenario."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from orchestrator.gates.regression.markup import as_text
from orchestrator.gates.regression.rules import Candidate, Finding, Verdict


class Case(Struct, frozen=True):
    """It has failed if it broke any `rules`. `error`: it could not be run."""

    name: str
    rules: Sequence[str] = ()
    failures: Sequence[str] = ()
    remarks: Sequence[str] = ()
    error: str = ""


def junit(verdict: Verdict) -> str:
    suites = {it.name or "(no candidate)": _cases(it, verdict) for it in verdict.candidates}
    return junit_xml("regression gate", suites)


def junit_xml(title: str, suites: Mapping[str, Sequence[Case]]) -> str:
    head = f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="{title}">\n'
    body = "".join(_suite(as_text(name), cases) for name, cases in suites.items())
    return f"{head}{body}</testsuites>\n"


def _cases(candidate: Candidate, verdict: Verdict) -> list[Case]:
    found: dict[str, list[Finding]] = {it.scenario_id: [] for it in verdict.scenarios}
    if not candidate.name:
        found.clear()
    for finding in candidate.findings:
        found.setdefault(finding.scenario_id, []).append(finding)
    return [
        Case(
            scenario or "(no scenario)",
            [it.rule for it in findings if it.severity == "FAIL"],
            [_line(it) for it in findings if it.severity == "FAIL"],
            [_line(it) for it in findings if it.severity == "REVIEW"],
        )
        for scenario, findings in found.items()
    ]


def _line(it: Finding) -> str:
    return f"{it.severity} {it.rule}: {it.detail}{it.session and f' (session {it.session})'}"


def _suite(name: str, cases: Sequence[Case]) -> str:
    failures, errors = sum(bool(it.rules) for it in cases), sum(bool(it.error) for it in cases)
    counts = f'tests="{len(cases)}" failures="{failures}" errors="{errors}"'
    body = "".join(_case(name, case) for case in cases)
    return f'<testsuite name="{name}" {counts}>\n{body}</testsuite>\n'


def _case(suite: str, case: Case) -> str:
    body = f'<error message="{as_text(case.error)}"/>' if case.error else ""
    if case.rules:
        rules = ", ".join(dict.fromkeys(case.rules))
        lines = _lines(case.failures)
        body += f'<failure type="{case.rules[0]}" message="{rules}">{lines}</failure>'
    if case.remarks:
        body += f"<system-out>{_lines(case.remarks)}</system-out>"
    return f'<testcase classname="{suite}" name="{as_text(case.name)}">{body}</testcase>\n'


def _lines(lines: Sequence[str]) -> str:
    return "\n".join(map(as_text, lines))
