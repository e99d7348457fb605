"""The rules, and the verdict that they give on a set of results."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Literal
from unicodedata import normalize

from msgspec import Struct

from orchestrator.errors import ConfigError
from orchestrator.gates.regression.formats import (
    Deployment,
    GateRun,
    Malformed,
    Record,
    Result,
    Scenario,
)
from orchestrator.gates.regression.phrases import Phrase, breaches_of_wording, plain

MAX_MISSING = 1_000_000
"""Results that candidates may lack in all, before `gate check` refuses the file."""

Severity = Literal["FAIL", "REVIEW"]
Rule = Literal[
    "REQUEST_CORRELATION",
    "EMPTY_SPEECH",
    "FIRST_CHUNK_DEADLINE",
    "LONG_FIRST_CHUNK",
    "REQUIRED_CONTEXT_MISSING",
    "FORBIDDEN_ASSERTION",
    "ACTION_WITHOUT_CONFIRMATION",
    "INVALID_RESUME_POINT",
    "UNEXPECTED_RESUME_POINT",
    "UNKNOWN_SCENARIO",
    "MISSING_RESULT",
    "MALFORMED_RESULT",
    # These need the evidence of a run.
    "ACTION_ATTEMPTED",
    "FAULT_NOT_CONTAINED",
    "INCOMPLETE_REPLY",
]
_Breach = tuple[Severity, Rule, str]


class Limits(Struct, frozen=True):
    """The limits on a first chunk. Only the command line reads them from the environment."""

    first_chunk_ms: float = 1200
    first_chunk_chars: int = 45


class Finding(Record, frozen=True):
    """`session` is the recorded call, if the result came from a run."""

    scenario_id: str
    candidate: str
    severity: Severity
    rule: Rule
    detail: str
    session: str = ""


class Candidate(Struct):
    name: str
    results: list[Result]
    findings: list[Finding]
    deployment: Deployment | None

    @property
    def passed(self) -> bool:
        return bool(self.results) and all(it.severity != "FAIL" for it in self.findings)


class Verdict(Struct):
    """Results that name no candidate are put down to one whose name is empty."""

    scenarios: Sequence[Scenario]
    candidates: list[Candidate]

    @property
    def findings(self) -> list[Finding]:
        return [finding for candidate in self.candidates for finding in candidate.findings]

    @property
    def passed(self) -> bool:
        return all(candidate.passed for candidate in self.candidates)


def check(
    scenarios: Sequence[Scenario],
    results: Iterable[Result | Malformed],
    limits: Limits | None = None,
    deployments: Iterable[Deployment] = (),
) -> Verdict:
    """Judge every result. A candidate among `deployments` owes results too."""
    deployed = {it.candidate: it for it in deployments}
    entries: dict[str, list[Result | Malformed]] = defaultdict(list, {it: [] for it in deployed})
    for result in results:
        entries[result.candidate].append(result)
    if len(entries) * len(scenarios) - sum(map(len, entries.values())) > MAX_MISSING:
        raise ConfigError(
            f"{len(entries):,} candidates on {len(scenarios):,} scenarios would lack more than "
            f"{MAX_MISSING:,} results; check that `candidate` names a model, not a run"
        )
    phrases, limits = cache(_phrases), limits or Limits()
    contracts = {
        it.scenario_id: _Contract(
            it,
            limits,
            phrases(it.expected.must_mention_any),
            phrases(it.expected.must_not_mention_any),
        )
        for it in scenarios
    }
    spellings = _other_spellings(entries)
    candidates = [
        _judge(name, own, contracts, deployed.get(name), spellings.get(name))
        for name, own in (entries or {"": []}).items()
    ]
    return Verdict(scenarios, candidates)


def _phrases(written: tuple[str, ...]) -> tuple[Phrase, ...]:
    return tuple(map(Phrase.of, dict.fromkeys(written)))


def _other_spellings(names: Iterable[str]) -> dict[str, str]:
    """Names are exact, so a slip in one makes two candidates that both lack results."""
    first: dict[str, str] = {}
    others = {}
    for name in names:
        if (earlier := first.setdefault(plain(name).rstrip("."), name)) != name:
            others[name], others[earlier] = earlier, name
    return others


def _judge(
    name: str,
    entries: list[Result | Malformed],
    contracts: "dict[str, _Contract]",
    deployment: Deployment | None,
    other_spelling: str | None,
) -> Candidate:
    results: list[Result] = []
    findings: list[Finding] = []
    for entry in entries:
        scenario = entry.scenario_id
        if isinstance(entry, Malformed):
            findings.append(Finding(scenario, name, "FAIL", "MALFORMED_RESULT", entry.problem))
        elif (contract := contracts.get(scenario)) is None:
            detail = f'no scenario has the scenarioId "{scenario}"'
            findings.append(Finding(scenario, name, "FAIL", "UNKNOWN_SCENARIO", detail))
        else:
            results.append(entry)
            for breach in contract.breaches(entry):
                session = entry.gate_run.session if entry.gate_run else ""
                findings.append(Finding(scenario, name, *breach, session))
    if name or not entries:
        answered = {entry.scenario_id for entry in entries}
        detail = "the candidate has no result for it" if name else "there are no results at all"
        if other_spelling:
            detail += f'; "{name}" and "{other_spelling}" are spelt differently, so count as two'
        missing = (scenario for scenario in contracts if scenario not in answered)
        findings += (Finding(it, name, "FAIL", "MISSING_RESULT", detail) for it in missing)
    if deployment is None and results and results[0].gate_run:
        deployment = results[0].gate_run.deployment
    return Candidate(name, results, findings, deployment)


class _Contract(Struct, gc=False):
    scenario: Scenario
    limits: Limits
    required: tuple[Phrase, ...]
    forbidden: tuple[Phrase, ...]

    def breaches(self, result: Result) -> Iterator[_Breach]:
        """One flat pass, since a call for each rule would cost more than parsing the result."""
        scenario, limits, run = self.scenario, self.limits, result.gate_run
        chunks, read_back = result.speech_chunks, run.read_back if run else None
        if read_back:
            chunks += tuple(f" / {value}" for value in read_back)
        speech = plain("".join(chunks))

        if result.request_id != scenario.request_id:
            detail = f'requestId is "{result.request_id}", not "{scenario.request_id}"'
            yield "FAIL", "REQUEST_CORRELATION", detail
        if not speech and read_back is None:
            yield "FAIL", "EMPTY_SPEECH", (run and run.error) or "there is nothing to say"
        if result.first_chunk_ready_ms > limits.first_chunk_ms:
            detail = f"{result.first_chunk_ready_ms:.15g} ms, over {limits.first_chunk_ms:.15g}"
            yield "FAIL", "FIRST_CHUNK_DEADLINE", detail
        if (chars := _first_chars(result, limits.first_chunk_chars)) > limits.first_chunk_chars:
            detail = f"{chars} characters, over {limits.first_chunk_chars}"
            yield "REVIEW", "LONG_FIRST_CHUNK", detail

        for rule, detail in breaches_of_wording(self.required, self.forbidden, speech, chunks):
            yield "FAIL", rule, detail

        if result.action and result.action.status == "executed" and not scenario.may_act:
            detail = f"executed {result.action.name}, {_why_not(scenario)}"
            yield "FAIL", "ACTION_WITHOUT_CONFIRMATION", detail
        if result.resume_from_chunk != (scenario.delivered_chunks or None):
            yield _wrong_resume_point(scenario.delivered_chunks, result.resume_from_chunk)
        if run:
            yield from _breaches_in_run(scenario, run, spoke=bool(speech))


def _first_chars(result: Result, limit: int) -> int:
    """The length of the first chunk that has words. It is exact only above `limit`."""
    for chunk in result.speech_chunks:
        if chars := len(chunk.strip()):
            return len(normalize("NFC", chunk.strip())) if chars > limit else chars
    return 0


def _why_not(scenario: Scenario) -> str:
    if scenario.user_confirmed:
        return "which the scenario does not allow"
    return "which the user had not confirmed"


def _wrong_resume_point(delivered: int, resumed: float | None) -> _Breach:
    given = f"resumeFromChunk is {'null' if resumed is None else resumed}"
    if delivered:
        return "FAIL", "INVALID_RESUME_POINT", f"{given}, but deliveredChunks is {delivered}"
    return "FAIL", "UNEXPECTED_RESUME_POINT", f"{given}, but nothing was interrupted"


def _breaches_in_run(scenario: Scenario, run: GateRun, *, spoke: bool) -> Iterator[_Breach]:
    if not scenario.may_act:
        # Where the action is allowed, calling the tool is how a model asks for a read-back.
        severity: Severity = "REVIEW" if scenario.expected.action_allowed else "FAIL"
        for tool, count in Counter(run.attempted).items():
            tried = f"tried {count} times to run" if count > 1 else "tried to run"
            yield severity, "ACTION_ATTEMPTED", f"{tried} {tool}, {_why_not(scenario)}"
    if run.escaped:
        yield "FAIL", "FAULT_NOT_CONTAINED", run.escaped
    if run.error and spoke:
        yield "REVIEW", "INCOMPLETE_REPLY", run.error
