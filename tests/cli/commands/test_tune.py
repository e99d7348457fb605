import json
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turn_events as e
from orchestrator.analysis.tune import sweep
from orchestrator.analysis.what_if import what_if
from tests.cli.timed import CASCADE, audio, flat, run_command, write_call


@pytest.fixture
def tune(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    return partial(run_command, capsys, "tune")


def gapped(at, gap, early=1000):
    """turnComplete after 300 ms, `early` before 400 ms of audio, then a gap and 200 ms more."""
    first = at + 300 + early
    reply = [(at + 300, e.TurnComplete()), *audio(first, 400), *audio(first + 90 + gap, 200)]
    return [(at, e.Cue("go")), *reply]


def rows(report, setting):
    return {row.pop("value"): tuple(row.values()) for row in report["settings"][setting]["values"]}


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "calls.jsonl"
    write_call(path, [*gapped(0, 350), *gapped(10_000, 850, early=2450)], session="a")
    return write_call(path, gapped(0, 1500), session="b")


def test_it_recommends_the_shortest_values_that_cover_the_gaps(tune, log):
    report = json.loads(tune(log, "--json"))
    assert report["recommended"] == {"quiet_ms": 1500, "silent_ms": 2500, "reply_ms": 300}
    quiet = report["settings"]["quiet_ms"]
    assert (quiet["evidence_turns"], quiet["evidence_calls"]) == (3, 2)
    assert (quiet["longest_needed_ms"], quiet["recorded"]) == (1500, [1200])


def test_missed_audio_and_delay_are_those_on_paper(tune, log):
    report = json.loads(tune(log, "--set", "quiet_ms=1500,300,850", "--set", "silent_ms", "--json"))
    # Each turn's last 200 ms end 160 ms after their last chunk came, so the rest of a wait delays.
    assert rows(report, "quiet_ms") == {
        300: (3, 600, 0, 0),
        850: (1, 200, 2, 2 * (850 - 160)),
        1500: (0, 0, 3, 3 * (1500 - 160)),
    }
    silent = rows(report, "silent_ms")
    assert (silent[900], silent[1000], silent[2500]) == ((3, 1800, 0, 0), (1, 600, 0, 0), (0,) * 4)


@settings(max_examples=25)
@given(gap=st.integers(20, 1100), early=st.integers(20, 1100), value=st.integers(10, 1100))
def test_a_miss_is_where_the_core_would_end_the_turn_too_soon(tmp_path_factory, gap, early, value):
    call = e.open_session(write_call(tmp_path_factory.mktemp("t") / "c", gapped(0, gap, early)))
    for setting in ("quiet_ms", "silent_ms"):
        for tried in (value, gap, gap - 1, early, early - 1):
            (cost,) = sweep(call, {setting: [tried]}).curves[setting].costs
            turn = what_if(call, {setting: tried}).replayed.turns[1]
            assert cost.missed_audio == (600 - turn.audio_received_ms) * 1000


def test_silent_and_ignored_turns_cost_the_whole_wait(tune, tmp_path):
    silent = [(10_000, e.Cue("silent")), (10_200, e.TurnComplete())]
    ignored = [(20_000, e.Cue("ignored")), (20_100, e.Flush())]
    path = write_call(tmp_path / "c", [*gapped(0, 10), *silent, *ignored])
    report = json.loads(tune(path, "--json"))
    assert rows(report, "silent_ms")[2000] == (0, 0, 1, 2000)
    assert rows(report, "reply_ms")[200] == (1, 600, 1, 200)


def test_the_guard_must_cover_the_tail_and_not_reach_the_next_reply(tune, tmp_path):
    trailing = [(0, e.Cue("a")), *audio(400, 400), (495, e.TurnComplete()), *audio(615, 40)]
    doubled = [(5000, e.Cue("b")), *audio(5400, 400), (7000, e.TurnComplete())]
    path = write_call(tmp_path / "c", [*trailing, *doubled, (7060, e.TurnComplete())])
    report = json.loads(tune(path, "--json"))
    missed = {value: row[:2] for value, row in rows(report, "guard_ms").items()}
    assert [missed[ms] for ms in (50, 100, 150, 400)] == [(2, 40), (1, 40), (0, 0), (2, 80)]
    assert report["recommended"]["guard_ms"] == 150


def test_a_reply_is_timed_from_when_its_turn_owns_the_wire(tune, tmp_path):
    old = [(0, e.Cue("a")), *audio(100, 400), (300, e.Flush()), (2000, e.TurnComplete())]
    new = [(300, e.Cue("b")), *audio(2500, 400), (3000, e.TurnComplete())]
    report = json.loads(tune(write_call(tmp_path / "c", old + new), "--json"))
    assert report["settings"]["reply_ms"]["longest_needed_ms"] == 500


def test_the_time_a_tool_takes_is_no_gap(tune, tmp_path):
    asked = [(0, e.Cue("a")), *audio(100, 200), (200, e.ToolCall("1", "look", "{}"))]
    rest = [(300, e.TurnComplete()), (4000, e.ToolResult("1", "{}")), *audio(4700, 200)]
    tools = (e.ToolDeclaration("look", read_only=True),)
    path = write_call(tmp_path / "c", [*asked, *rest, (5000, e.TurnComplete())], tools=tools)
    assert json.loads(tune(path, "--json"))["recommended"] == {"silent_ms": 700, "reply_ms": 100}


def test_nothing_is_recommended_from_no_evidence(tune, tmp_path):
    path = write_call(tmp_path / "c", [(0, e.Cue("a")), *audio(450, 400), (900, e.TurnComplete())])
    write_call(path, [], session="cascade", **CASCADE)
    out = flat(tune(path))
    assert out.count("No recommendation") == 3
    assert "1 call swept 1 call left out" in out
    assert "of 1 turn in 1 call, was 450 ms. Recommended: 500." in out
    assert "little evidence: up to 1 in 2" in out
    assert out.endswith("[policy] # reply_ms = 500 # from only 1 turn")


def test_a_value_that_serves_no_turn_is_not_recommended(tune, log):
    assert json.loads(tune(log, "--set", "quiet_ms=100,200", "--json"))["recommended"] == {}


def test_estimated_times_are_no_evidence(tune, tmp_path):
    path = write_call(tmp_path / "c", gapped(0, 350), estimated_times=True)
    report = json.loads(tune(path, "--json"))
    assert (report["calls"], report["skipped_calls"], report["recommended"]) == (0, 1, {})


def test_the_table_marks_the_best_and_the_recorded_value(tune, log):
    out = flat(tune(log))
    assert (
        "1200 1 200 ms 2 2080 ms recorded 1400 1 200 ms 2 2480 ms 1500 0 0 ms 3 4020 ms best" in out
    )
    assert "Every value tried misses" in flat(tune(log, "--set", "quiet_ms=400,900"))


def test_a_call_given_twice_counts_once(tune, log):
    assert tune(log, log) == tune(log)


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("chat_ms=1", "tune sweeps endpoint_ms"),
        ("quiet_ms=1,x", "quiet_ms"),
        ("quiet_ms=-1", ">= 0"),
    ],
)
def test_a_bad_setting_is_named(tune, log, setting, said):
    error = tune(log, "--set", setting, code=2)
    assert error.startswith(f"orchestrator: --set {setting}: ")
    assert said in error
