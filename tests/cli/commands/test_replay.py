"""`demo`, `replay` and `export`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.cli.app import main
from tests.manual import sample_lines
from turn_events import list_sessions


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "demo.db"
    with pytest.raises(SystemExit, match="0"):
        main(["demo", "--db", str(path)])
    return path


def test_the_demo_makes_its_point(cli):
    result = cli("demo")
    printed = re.sub(r"[0-9a-f]{8}:", "3f2a9c1e:", result.out)
    assert [it for it in sample_lines("rerun") if it not in printed and "$" not in it] == []
    assert result.code == 0
    assert re.findall(r"hears (\d) of 8", result.out) == ["0", "8"]
    assert result.out.count("Replay: identical") == 2
    turns = cli("show", "demo.db", "--json").json["turns"]
    assert [turn["outcome"] for turn in turns] == [
        "completed",
        "flushed",
        "completed",
        "interrupted",
    ]


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_another_process_decides_the_same(db, hash_seed):
    command = [sys.executable, "-m", "orchestrator", "replay", db, "--all", "--json"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONHASHSEED": hash_seed}
    )
    assert [it["identical"] for it in json.loads(done.stdout)["sessions"]] == [True, True]


@pytest.mark.parametrize("which", [0, 1])
def test_a_masked_export_replays_and_holds_no_word(cli, db, which):
    session = ["--session", list_sessions(db)[which].id[:6]]
    turns = cli("show", db, "--json", *session).json["turns"]
    words = {word for turn in turns for word in f"{turn['prompt']} {turn['text']}".split()}
    cli("export", db, "-o", "masked.jsonl", *session)
    cli("export", db, "-o", "raw.jsonl", "--raw", *session)
    assert [cli("replay", name).code for name in ("masked.jsonl", "raw.jsonl")] == [0, 0]
    assert cli("show", "raw.jsonl", "--json").json["turns"] == turns
    values = " ".join(re.findall(r':"([^"]*)"', Path("masked.jsonl").read_text()))
    assert not words & set(values.split())


def first(events, kind):
    return next(event for event in events if event["type"] == kind)


@pytest.mark.parametrize(
    ("kind", "change", "offset", "problem"),
    [
        ("play_audio", {"type": "drop_audio"}, 0, "differ"),
        ("turn_ended", {"outcome": "silent"}, 0, "differ"),
        ("turn_settled", {"reason": "made_up"}, 0, "differ"),
        ("send_request", None, 0, "differ"),
        ("flush", {"type": "interrupt"}, 1, "differ"),
        ("connected", None, 0, "stands where"),
        ("cue", {"type": "from_the_future"}, 0, "does not know"),
    ],
)
def test_a_changed_log_is_caught_at_its_place(cli, db, kind, change, offset, problem):
    events = [json.loads(line) for line in cli("export", db).out.splitlines()]
    target = first(events, kind)
    if change:
        target.update(change)
    else:
        events.remove(target)
    Path("changed.jsonl").write_text("\n".join(map(json.dumps, events)))
    result = cli("replay", "changed.jsonl")
    assert result.code == 1
    assert re.search(f"at event {target['seq'] + offset}: .*{problem}", result.out)
    assert cli("show", "changed.jsonl").code == 0


def test_a_policy_that_changes_nothing_outward_is_exact(cli, db):
    for session in list_sessions(db):
        which = [db, "--json", "--session", session.id]
        result = cli("replay", *which, "--set", "silent_ms=9000")
        assert (result.code, result.json["hypothetical"]) == (0, False)
        played = [turn["audio_played_ms"] for turn in cli("show", *which).json["turns"]]
        assert [turn["audio_played_ms"] for turn in result.json["turns"]] == played


def test_a_policy_that_changes_a_decision_is_hypothetical_from_there(cli, db):
    result = cli("replay", db, "--set", "silent_ms=500", "--json")
    assert (result.code, result.json["change"]["t"]) == (1, 1_300_000)
    turns = result.json["turns"]
    assert [(turn["outcome"], turn["hypothetical"]) for turn in turns[:1]] == [("silent", False)]
    assert (turns[1]["origin"], turns[1]["hypothetical"]) == ("straggler", True)
    assert "hypothetical" in cli("replay", db, "--set", "silent_ms=500").out


@pytest.mark.parametrize("setting", ["quiet_ms", "quiet=1", "quiet_ms=soon", "quiet_ms=-1"])
def test_a_bad_setting_is_named(cli, db, setting):
    result = cli("replay", db, "--set", setting)
    assert (result.code, "quiet" in result.err) == (2, True)


@pytest.mark.parametrize("command", ["show", "replay", "sessions", "export", "actions"])
@pytest.mark.parametrize("damage", ["missing", "foreign", "truncated", "newer", "none"])
def test_reading_says_what_is_wrong_and_changes_no_file(cli, db, command, damage):
    whole = db.read_bytes()
    content = {
        "foreign": b"\x89PNG\r\n" + bytes(range(256)),
        "truncated": whole[: len(whole) // 2],
        "newer": whole[:60] + (2).to_bytes(4) + whole[64:],
        "none": whole,
    }.get(damage)
    if content:
        Path("x.db").write_bytes(content)
    result = cli(command, "x.db")
    assert (result.code, "x.db" in result.err) == ((0, False) if damage == "none" else (2, True))
    assert {file.name: file.read_bytes() for file in Path().iterdir()} == (
        {"x.db": content} if content else {}
    )


def test_an_export_never_overwrites_its_source(cli, db):
    assert cli("export", db, "-o", db).code == 2
    assert cli("replay", db).code == 0
