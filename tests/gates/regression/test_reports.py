import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.gates.regression.samples import MARKUP, SHOWN, result, scenario
from tests.manual import DOCS


def test_files_as_people_save_them_give_the_same_verdict(cli, save):
    def saved(value):
        return "\ufeff\r\n" + json.dumps(value, indent="\t").replace("\n", "\r\n") + "\r\n\r\n"

    own = {"note": 1, "history": "mine", "tools": 3, "fault": "theirs"}
    scenarios = save("s.json", saved([scenario(["京都"], deliveredChunks=1, **own)]))
    results = save("r.json", saved([result("京都です", resumeFromChunk=1.0, **own)]))
    assert cli("gate", "check", scenarios, results, "--json") == (0, '{"findings":[]}\n', "")


@pytest.mark.parametrize(
    ("scenarios", "results", "message"),
    [
        ([], [result()], "s.json: it holds no scenario"),
        ([scenario()], "", "r.json: the file is empty"),
        ([scenario()], "[\n{},\n]", "r.json: not one JSON array: "),
        ([scenario()], [result(firstChunkReadyMs=float("nan"))], "NaN is not a JSON number"),
        ([scenario()], {"results": []}, "r.json: Expected `array`, got `object`"),
        pytest.param([scenario()], "[" * 10**6, "r.json: it is nested too deeply", id="deep"),
        ([scenario()] * 2, [], 's.json: scenarioId "s" is used 2 times'),
        ([scenario([" "])], [], "a phrase must not be blank - at `[0].expected`"),
        ([scenario(userConfirmed="no")], [], "got `str` - at `[0].userConfirmed`"),
        ([scenario(expected={})], [], "missing required field `mustMentionAny`"),
        ([scenario(inject_fault="no_chunks")], [], 'must be written "injectFault"'),
    ],
)
def test_a_bad_file_is_named_with_its_cause(cli, save, scenarios, results, message):
    code, out, err = cli("gate", "check", save("s.json", scenarios), save("r.json", results))
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_a_limit_that_nothing_could_exceed_is_refused(cli, save):
    files = save("s.json", [scenario()]), save("r.json", [result()])
    assert cli("gate", "check", *files, "--max-first-chunk-ready-ms", "nan")[0] == 2


def test_no_command_overwrites_its_input(cli, save):
    files = save("s.json", [scenario()]), save("r.json", [result()])
    before = [Path(file).read_bytes() for file in files]
    assert cli("gate", "init", "s.json")[0] == 2
    assert cli("gate", "check", *files, "--junit", "r.json")[0] == 2
    assert cli("gate", "compare", *files, "--page", "p.html", "--key", "p.html")[0] == 2
    assert cli("gate", "run", "s.json", "--bot", "b.toml", "-o", "s.json")[0] == 2
    assert [Path(file).read_bytes() for file in files] == before


def test_junit_and_the_table_keep_text_as_text(cli, save):
    scenarios = [scenario(scenarioId=MARKUP), scenario()]
    results = [
        result(scenarioId=MARKUP, candidate=MARKUP, requestId=MARKUP),
        result("a" * 46, candidate=MARKUP),
    ]
    files = save("s.json", scenarios), save("r.json", results)
    code, out, _ = cli("gate", "check", *files, "--junit", "out.xml")
    assert code == 1
    assert "\x1b" not in out
    assert "REVIEW LONG_FIRST_CHUNK" in out
    (suite,) = ElementTree.parse("out.xml").getroot()
    assert suite.attrib == {"name": SHOWN, "tests": "2", "failures": "1", "errors": "0"}
    failed, reviewed = suite
    assert (failed.get("name"), failed[0].get("type")) == (SHOWN, "REQUEST_CORRELATION")
    assert SHOWN in failed[0].text
    assert [child.tag for child in reviewed] == ["system-out"]


def test_junit_fails_when_nothing_was_judged(cli, save):
    cli("gate", "check", save("s.json", [scenario()]), save("r.json", []), "--junit", "out.xml")
    assert ElementTree.parse("out.xml").find(".//failure").get("type") == "MISSING_RESULT"


def test_the_comparison_has_percentiles_and_the_change_from_a_baseline(cli, save):
    scenarios = save("s.json", [scenario(), scenario(scenarioId="t")])
    now = [result(firstChunkReadyMs=10 * n) for n in range(20, 0, -1)]
    now += [result(scenarioId="t", firstChunkReadyMs=900), result(candidate="skips")]
    before = [
        result(candidate="old", firstChunkReadyMs=150),
        result(candidate="old", scenarioId="t", firstChunkReadyMs=1300),
    ]
    command = (
        "gate",
        "compare",
        scenarios,
        save("r.json", now),
        "--baseline",
        save("b.json", before),
    )
    report = json.loads(cli(*command, "--json")[1])
    (compared,) = report["compared"]
    assert report["failed"] == ["skips"]
    assert list(compared["scenarios"]["s"]["figures"].values())[:5] == [20, 100, 190, 200, None]
    assert compared["scenarios"]["s"]["change"]["firstChunkP50Ms"] == -50
    assert compared["overall"]["change"]["firstChunkWorstMs"] == -400
    assert [(it["newFindings"], it["fixedFindings"]) for it in report["changes"]] == [
        ([], ["t FIRST_CHUNK_DEADLINE"]),
        (["t MISSING_RESULT"], ["t FIRST_CHUNK_DEADLINE"]),
    ]
    assert "100 (-50)" in cli(*command)[1]


def test_the_guide_s_scenario_and_result_pass(cli, save):
    guide = (DOCS / "guides/regression-gate.md").read_text(encoding="utf-8")
    scenarios, results = re.findall(r"(?ms)^```json\n(.*?)^```", guide)
    assert cli("gate", "check", save("s.json", scenarios), save("r.json", results)).code == 0
