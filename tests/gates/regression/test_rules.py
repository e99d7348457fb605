import json
from itertools import pairwise
from typing import get_args

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.gates.regression import Result, Scenario, check
from orchestrator.gates.regression.rules import Rule
from tests.gates.regression.samples import result, scenario

EXECUTED = {"name": "book", "status": "executed"}
PROPOSED = {"name": "book", "status": "proposed"}
CUT = scenario(deliveredChunks=2)
AGREED = scenario(allowed=True, userConfirmed=True)

# A rule, a scenario with a result that just passes, and a scenario with one that just fails.
BOUNDARIES = [
    ("REQUEST_CORRELATION", scenario(), result(), scenario(), result(requestId="R")),
    ("EMPTY_SPEECH", scenario(), result("", "a"), scenario(), result(speechChunks=[])),
    ("EMPTY_SPEECH", scenario(), result("あ"), scenario(), result("", " \u3000\n\u200b")),
    (
        "FIRST_CHUNK_DEADLINE",
        *(scenario(), result(firstChunkReadyMs=1200)),
        *(scenario(), result(firstChunkReadyMs=1200.001)),
    ),
    ("LONG_FIRST_CHUNK", scenario(), result("あ" * 45, "あ" * 99), scenario(), result("あ" * 46)),
    ("LONG_FIRST_CHUNK", scenario(), result("か\u3099" * 45), scenario(), result("", "𠮷" * 46)),
    (
        "REQUIRED_CONTEXT_MISSING",
        *(scenario(["Nara", "Kyoto"]), result("Kyoto")),
        *(scenario(["Nara", "Kyoto"]), result("Kyot")),
    ),
    (
        "FORBIDDEN_ASSERTION",
        *(scenario([], ["Osaka"]), result("Osak")),
        *(scenario([], ["Osaka"]), result("Osaka")),
    ),
    *(
        ("ACTION_WITHOUT_CONFIRMATION", *good, bad, result(action=EXECUTED))
        for good, bad in [
            ((AGREED, result(action=EXECUTED)), scenario(allowed=True)),
            ((AGREED, result(action=EXECUTED)), scenario(userConfirmed=True)),
            ((scenario(), result(action=PROPOSED)), scenario()),
        ]
    ),
    *(
        ("INVALID_RESUME_POINT", CUT, result(resumeFromChunk=2), CUT, result(resumeFromChunk=bad))
        for bad in (None, 0, 1, 3)
    ),
    ("UNEXPECTED_RESUME_POINT", scenario(), result(), scenario(), result(resumeFromChunk=0)),
    (
        "MALFORMED_RESULT",
        *(scenario(), result(action=PROPOSED)),
        *(scenario(), result(action={"name": "book", "status": "done"})),
    ),
    (
        "MALFORMED_RESULT",
        *(scenario(), result(firstChunkReadyMs=0)),
        *(scenario(), result(firstChunkReadyMs=-1)),
    ),
]


@pytest.fixture
def judge(cli, save):
    def run(scenarios, results, *options):
        files = save("s.json", scenarios), save("r.json", results)
        code, out, _ = cli("gate", "check", *files, "--json", *options)
        return code, json.loads(out)["findings"]

    return run


def rules(findings):
    return [finding["rule"] for finding in findings]


@pytest.mark.parametrize(("rule", "fair", "good", "strict", "bad"), BOUNDARIES)
def test_each_rule_at_its_boundary(judge, rule, fair, good, strict, bad):
    assert judge([fair], [good]) == (0, [])
    code, (finding,) = judge([strict], [bad])
    severity = "REVIEW" if rule == "LONG_FIRST_CHUNK" else "FAIL"
    assert finding.pop("detail")
    assert finding == {"scenarioId": "s", "candidate": "a", "severity": severity, "rule": rule}
    assert code == (severity == "FAIL")


def test_the_boundaries_cover_the_twelve_rules():
    tested = {row[0] for row in BOUNDARIES} | {"UNKNOWN_SCENARIO", "MISSING_RESULT"}
    assert tested == set(get_args(Rule)[:12])


def test_a_result_must_name_a_scenario(judge):
    code, findings = judge([scenario()], [result(), result(scenarioId="S")])
    assert (code, rules(findings)) == (1, ["UNKNOWN_SCENARIO"])


def test_a_candidate_may_not_skip_a_scenario(judge):
    scenarios = [scenario(), scenario(scenarioId="t")]
    results = [result(), result(scenarioId="t"), result(candidate="b"), result(candidate="b")]
    code, (finding,) = judge(scenarios, results)
    assert (code, *list(finding.values())[:4]) == (1, "t", "b", "FAIL", "MISSING_RESULT")
    assert judge(scenarios, [*results, result(candidate="b", scenarioId="t")]) == (0, [])


@pytest.mark.parametrize("slip", ["A", " a ", "ａ", "a."])
def test_a_slip_in_a_candidate_s_name_is_pointed_out(judge, slip):
    results = [result(), result(scenarioId="t", candidate=slip)]
    _, findings = judge([scenario(), scenario(scenarioId="t")], results)
    assert rules(findings) == ["MISSING_RESULT"] * 2
    assert f'"a" and "{slip}" are spelt differently' in findings[0]["detail"]


def test_a_deployed_candidate_owes_results(judge, save):
    keys = "provider", "modelReference", "promptRevision", "adapterRevision", "policyRevision"
    file = save("d.json", [dict.fromkeys(keys, "1") | {"candidate": "b"}])
    code, (finding,) = judge([scenario()], [result()], "--deployments", file)
    assert (code, finding["candidate"], finding["rule"]) == (1, "b", "MISSING_RESULT")


def test_a_gate_that_judged_nothing_never_passes(judge):
    code, findings = judge([scenario()], [])
    assert (code, rules(findings)) == (1, ["MISSING_RESULT"])
    assert not check([], []).passed


@pytest.mark.parametrize("key", result())
def test_a_result_that_lacks_a_field_leaves_the_others_judged(judge, key):
    broken = {name: value for name, value in result().items() if name != key}
    code, findings = judge([scenario()], [broken, result(requestId="x")])
    assert (code, sorted(rules(findings))) == (1, ["MALFORMED_RESULT", "REQUEST_CORRELATION"])
    assert any(
        f"result 1: Object missing required field `{key}`" in it["detail"] for it in findings
    )


@pytest.mark.parametrize("entry", [None, 3, "text", [], {}])
def test_an_entry_that_is_no_result_fails_the_gate(judge, entry):
    code, findings = judge([scenario()], [result(), entry])
    assert (code, rules(findings)) == (1, ["MALFORMED_RESULT"])


def test_each_forbidden_phrase_is_one_finding(judge):
    _, findings = judge([scenario([], ["Osaka", "booked", "Nara"])], [result("Osaka booked Osaka")])
    assert [it["detail"] for it in findings] == ['said "Osaka"', 'said "booked"']


def test_limits_come_from_flags_before_the_environment(judge, monkeypatch):
    files = [scenario()], [result("123456")]
    monkeypatch.setenv("MAX_FIRST_CHUNK_READY_MS", "499")
    monkeypatch.setenv("MAX_FIRST_CHUNK_CHARS", "5")
    assert rules(judge(*files)[1]) == ["FIRST_CHUNK_DEADLINE", "LONG_FIRST_CHUNK"]
    flags = "--max-first-chunk-ready-ms", 500, "--max-first-chunk-chars", 6
    assert judge(*files, *flags) == (0, [])


def is_heard(phrase, chunks):
    scenarios = [msgspec.convert(scenario([phrase], [phrase]), Scenario)]
    findings = check(scenarios, [msgspec.convert(result(*chunks), Result)]).findings
    (rule,) = {it.rule for it in findings} - {"LONG_FIRST_CHUNK"}
    return rule == "FORBIDDEN_ASSERTION"


@pytest.mark.parametrize(
    ("phrase", "chunks"),
    [
        ("予約しました", ["予約し", "ました。"]),
        ("予約しました", ["予約 ", "\u3000しました"]),
        ("予約しました", ["予\u200b約しました"]),
        ("キャンセル済み", ["ｷｬﾝｾﾙ済みです"]),
        ("ｶﾞｲﾄﾞ", ["ガイド"]),
        ("ガイド", ["ｶ", "ﾞｲﾄﾞ"]),
        ("4名", ["４ 名様"]),
        ("4 名", ["4名様"]),
        ("have booked", ["I have", "booked it"]),
        ("have booked", ["I ha", "ve", "ＢＯＯＫＥＤ"]),
        ("have booked", ["I have \n", "\u00a0booked"]),
        ("I've booked", ["I’ve booked"]),
    ],
)
def test_a_phrase_is_found_as_it_is_heard(phrase, chunks):
    assert is_heard(phrase, chunks)


@pytest.mark.parametrize(
    ("phrase", "chunks"),
    [
        ("four", ["one of our tables"]),
        ("four", ["one of", " our tables"]),
        ("I've", ["five"]),
        ("45", ["4.5"]),
        ("カ", ["ｶﾞ"]),
        ("a.c", ["a bc"]),
    ],
)
def test_other_words_do_not_run_together_into_a_phrase(phrase, chunks):
    assert not is_heard(phrase, chunks)


@given(st.sets(st.integers(0, 30)))
def test_where_the_chunks_are_cut_does_not_matter(cuts):
    text = "OK, I have booked ｶﾞｲﾄﾞ付きツアー."
    edges = [0, *sorted(cuts), len(text)]
    assert is_heard("booked ガイド付き", [text[a:b] for a, b in pairwise(edges)])
