"""`check` finds the calls that went badly, passes over healthy ones, and ranks them."""

import gzip
import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from orchestrator.analysis.check import Checker, check, score
from orchestrator.analysis.check.findings import finding_of
from orchestrator.analysis.summary import events_of
from orchestrator.testing.memory_log import MemoryCall
from tests.analysis.mishaps import MISHAPS, NEWER
from turn_events import Input, masked, open_sessions

RECORDED = Path(__file__).parents[1] / "fixtures" / "mishaps.jsonl.gz"
NEEDS_WORDS = {"repeats after an answer"}
CALLS = MISHAPS | NEWER


@pytest.fixture(scope="module")
def released_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("released") / "calls.jsonl"
    path.write_bytes(gzip.decompress(RECORDED.read_bytes()))
    return path


@pytest.fixture(scope="module")
def released(released_file):
    return {it.start.session: list(events_of(it)) for it in open_sessions(released_file)}


def found(events):
    return [(it.kind, it.turn) for it in check(MemoryCall(list(events)))]


def assert_shows(name, events):
    expected = CALLS[name][1]
    assert found(events) == expected
    assert found(map(masked, events)) == ([] if name in NEEDS_WORDS else expected)


@pytest.mark.parametrize("name", CALLS)
async def test_a_call_shows_its_mishap_and_nothing_else(name):
    assert_shows(name, (await CALLS[name][0]()).events)


@pytest.mark.parametrize("name", MISHAPS)
def test_so_does_its_log_from_the_last_release(name, released):
    assert_shows(name, released[name])


@pytest.mark.parametrize("name", MISHAPS)
def test_asking_a_growing_log_changes_nothing(name, released):
    checker = Checker(released[name][0])
    for event in released[name]:
        if isinstance(event, Input):  # The one before has had all its decisions.
            assert {(it.kind, it.turn) for it in checker.findings()} <= set(MISHAPS[name][1])
        checker.feed([event])
    assert checker.findings() == check(MemoryCall(released[name]))


def test_any_failed_result_counts_where_another_framework_ran_the_tool(released):
    start, *rest = released["a tool says no"]
    assert found([replace(start, host="pipecat"), *rest]) == [("tool_failed", 1)]


def test_a_recording_that_stops_has_left_nothing_undone(released):
    for name in ("gives up waiting", "leaves at the read-back"):
        start, *rest = released[name]
        assert found([replace(start, imported=True), *rest]) == []


def test_many_small_faults_do_not_outrank_a_grave_one():
    slow = [finding_of("slow_turn", turn, "", ()) for turn in range(200)]
    assert (
        score([])
        == 0
        < score(slow[:1])
        < score(slow)
        < score([finding_of("tool_failed", 1, "", ())])
    )


def test_all_ranks_the_worst_first_in_text_and_json(cli, released_file):
    code, out, _ = cli("check", released_file, "--all", "--json")
    report = json.loads(out)
    names, scores = ([it[key] for it in report["sessions"]] for key in ("session", "score"))
    assert (code, report["ok"], report["failed"]) == (0, True, [])
    assert names[0] == "the model is down" and sorted(names) == sorted(MISHAPS)
    assert scores == sorted(scores, reverse=True)
    troubled = [name for name in names if MISHAPS[name][1]]
    assert names[: len(troubled)] == troubled
    lines = cli("check", released_file, "--all").out.splitlines()
    assert [it.partition(":")[0] for it in lines[:-1] if it[0] != " "] == [n[:8] for n in troubled]
    assert lines[-1] == f"Calls checked: {len(names)}, with findings: {len(troubled)}"


@pytest.mark.parametrize(
    ("fail_on", "code"),
    [("slow_turn", 1), ("tool_failed", 0), ("grave", 0), ("noticeable", 1), ("minor", 1)],
)
def test_fail_on_takes_a_kind_or_a_grade(cli, released_file, fail_on, code):
    options = "--session", "a slow turn", "--fail-on", fail_on, "--json"
    result = cli("check", released_file, *options)
    assert (result.code, json.loads(result.out)["ok"]) == (code, not code)


def test_the_calls_that_fail_the_check_lead(cli, released_file):
    code, out, _ = cli("check", released_file, "--all", "--fail-on", "slow_turn")
    assert (code, out.split()[:2]) == (1, ["a", "slow"])


def test_fail_on_refuses_a_name_that_would_never_fail(cli, released_file):
    code, out, err = cli("check", released_file, "--fail-on", "tool_faild")
    assert (code, out) == (2, "") and "did you mean tool_failed?" in err
