"""`check`: did a call keep its invariants, and what would a listener have noticed?"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from difflib import get_close_matches
from functools import partial
from typing import Annotated

import msgspec
from msgspec import Struct

from orchestrator.analysis import check as checks
from orchestrator.analysis.check.kinds import KINDS
from orchestrator.cli.arguments import AsJson, EverySession, SessionPrefix, Source, option
from orchestrator.cli.batch import Batch, Dask, Workers, chosen_calls
from orchestrator.cli.output import complain, json_text, print_json, printable
from orchestrator.errors import ConfigError
from turn_events import StoredSession, Unknown

_GRADES = ("grave", "noticeable", "minor")

FailOn = Annotated[
    list[str] | None,
    option(
        "KIND",
        "Also exit 1 on this kind of diagnosis, such as tool_failed, or on every one that is at "
        "least grave, noticeable or minor. May be repeated.",
    ),
]


class _Report(Struct):
    session: str
    ok: bool
    score: int
    findings: list[checks.Finding]


def check(
    source: Source,
    session: SessionPrefix = None,
    every: EverySession = False,
    fail_on: FailOn = None,
    workers: Workers = None,
    dask: Dask = None,
    as_json: AsJson = False,
) -> None:
    """Find what went wrong in a recorded call. With --all, rank the worst calls first.

    Exit 1 on a violation, which is a broken invariant. A diagnosis, such as a failed tool or a
    slow turn, exits 0 unless --fail-on names it.
    """
    work = partial(_check, _failing_kinds(fail_on or []))
    batch, calls = Batch(workers, dask), chosen_calls(source, session, every)
    ok = True

    def reports() -> Iterator[_Report]:
        nonlocal ok
        for report, unknown in batch.calls(work, calls):
            ok &= report.ok
            if unknown:
                complain(
                    f"{report.session[:8]}: this version cannot read event {unknown.seq} "
                    f"({unknown.name}), so the violations may not be real"
                )
            yield report

    if not every:
        for report in reports():
            (print_json if as_json else _print_report)(report)
    else:
        # With no name, SQLite keeps a few pages in memory and the rest in a temporary file.
        with closing(sqlite3.connect("")) as scratch:
            ranked = _worst_first(reports(), scratch)
            if as_json:
                _print_all_as_json(ranked, ok and not batch.failed, batch.failed)
            else:
                _print_all(ranked)
    batch.exit(finding=not ok)


def _failing_kinds(names: list[str]) -> frozenset[str]:
    harms = {"violation"}
    for name in names:
        if name in _GRADES:
            harms.update(_GRADES[: _GRADES.index(name) + 1])
        elif name not in KINDS:
            near = get_close_matches(name, [*KINDS, *_GRADES], 1)
            hint = f"did you mean {near[0]}?" if near else f"give a kind, or {', '.join(_GRADES)}"
            raise ConfigError(f"--fail-on: there is no finding called {name}; {hint}")
    return frozenset(name for name, kind in KINDS.items() if kind.harm in harms or name in names)


def _check(failing: frozenset[str], call: StoredSession) -> tuple[_Report, Unknown | None]:
    """With violations comes the first unknown event, whose absence may be all that they show."""
    findings = checks.check(call)
    blocks = call.blocks() if any(it.severity == "violation" for it in findings) else ()
    unknown = (event for block in blocks for event in block if isinstance(event, Unknown))
    ok = not any(it.kind in failing for it in findings)
    return _Report(call.start.session, ok, checks.score(findings), findings), next(unknown, None)


def _worst_first(reports: Iterable[_Report], scratch: sqlite3.Connection) -> Iterator[_Report]:
    """It has read every report when it returns. Those that fail the check lead."""
    scratch.execute("CREATE TABLE reports (ok, score, report)")
    rows = ((it.ok, it.score, msgspec.json.encode(it)) for it in reports)
    scratch.executemany("INSERT INTO reports VALUES (?, ?, ?)", rows)
    ranked = scratch.execute("SELECT report FROM reports ORDER BY ok, score DESC, rowid")
    return (msgspec.json.decode(report, type=_Report) for (report,) in ranked)


def _print_all_as_json(reports: Iterable[_Report], ok: bool, failed: object) -> None:
    print(f'{{"ok":{json_text(ok)},"sessions":[', end="")
    for count, report in enumerate(reports):
        print("," * bool(count) + json_text(report), end="")
    print(f'],"failed":{json_text(failed)}}}')


def _print_all(reports: Iterable[_Report]) -> None:
    checked = troubled = 0
    for report in reports:
        checked += 1
        if report.findings:
            troubled += 1
            _print_report(report)
    print(f"Calls checked: {checked}, with findings: {troubled}")


def _print_report(report: _Report) -> None:
    violations = sum(finding.severity == "violation" for finding in report.findings)
    counts = f"violations: {violations}, diagnoses: {len(report.findings) - violations}"
    print(f"{printable(report.session[:8])}: {counts}")
    for finding in report.findings:
        turn = f"turn {finding.turn}, " if finding.turn else ""
        events = " ".join(map(str, finding.seqs))
        print(f"  {finding.severity} {finding.kind} ({turn}events {events})")
        print(f"    {printable(finding.message)}")
        print(f"    Remedy: {finding.remedy}")
