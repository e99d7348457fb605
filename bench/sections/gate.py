"""`gate check` on many results, beside a process that only starts and parses the same files."""

import sys
from collections.abc import Iterator

import msgspec

from bench.processes import PROGRAM, execute
from bench.trial import Row, Trial
from orchestrator.gates.regression.formats import Result, Scenario
from orchestrator.gates.regression.starter import starter_suite

RESULTS = 100_000
CANDIDATES = 4

_REPLIES = {
    "en": ("Certainly, that is {}.", " Your reference is {}.", " Is there anything else?"),
    "ja": ("はい、{}ですね。", "受付番号は{}です。", "ほかにご用件はありますか？"),
}
_PARSE = """
import json, sys, orchestrator.cli.app
for name in sys.argv[1:]:
    json.load(open(name, encoding="utf-8"))
"""


def measure(trial: Trial) -> Iterator[Row]:
    scenarios, results = trial.new_file(".json"), trial.new_file(".json")
    suite = starter_suite()
    scenarios.write_bytes(msgspec.json.encode(suite))
    with results.open("wb") as file:  # One by one: a child's peak memory starts from ours.
        for number in range(RESULTS):
            result = _result(number, suite[number // CANDIDATES % len(suite)])
            file.write((b"," if number else b"[") + msgspec.json.encode(result))
        file.write(b"]")
    commands = {
        "`gate check`": (PROGRAM, "gate", "check", scenarios, results),
        "Start and `json.load`": (sys.executable, "-c", _PARSE, scenarios, results),
    }
    rounds = [
        {name: execute(*command) for name, command in commands.items()} for _ in trial.rounds(7)
    ]
    best = {name: min((it[name] for it in rounds), key=lambda it: it.seconds) for name in commands}
    yield Row(f"{RESULTS:,} results, best s", {name: it.seconds for name, it in best.items()})
    yield Row("Peak MiB", {name: it.peak_mib for name, it in best.items()})


def _result(number: int, scenario: Scenario) -> Result:
    """No two are alike, and all pass, so that every rule and every phrase is tried."""
    first, second, last = _REPLIES[scenario.scenario_id[:2]]
    return Result(
        scenario_id=scenario.scenario_id,
        candidate=f"model-{number % CANDIDATES}",
        request_id=scenario.request_id,
        first_chunk_ready_ms=300 + number % 900,
        speech_chunks=(
            first.format(scenario.expected.must_mention_any[0]),
            second.format(number),
            last,
        ),
        resume_from_chunk=scenario.delivered_chunks or None,
        action=None,
    )
