import json
from functools import partial

import pytest

from tests.turn_events.calls import exported, record
from turn_events import list_sessions

IDS = ["a1", "a2", "b\x1b[2J"]


@pytest.fixture
def path(tmp_path):
    record(tmp_path / "calls.db", *IDS, samples=b"abcd")
    return tmp_path / "calls.db"


@pytest.fixture
def forget(cli):
    return partial(cli, "forget")


def kept(path):
    return {info.id: info.has_audio for info in list_sessions(path)}


def test_one_session(path, forget):
    assert forget(path, "--session", "B") == (0, "b\\x1b[2J\n", "Forgot 1 session\n")
    assert list(kept(path)) == ["a1", "a2"]


def test_a_dry_run_changes_no_byte(path, forget):
    before = path.read_bytes()
    code, out, _ = forget(path, "--older-than", "1H", "--dry-run", "--json")
    assert (code, json.loads(out)) == (0, {"sessions": IDS, "audio_only": False, "dry_run": True})
    assert path.read_bytes() == before


def test_all_audio(path, forget):
    assert forget(path, "--all", "--audio-only")[2] == "Forgot the audio of 3 sessions\n"
    assert kept(path) == dict.fromkeys(IDS, False)


def test_nothing_is_old_enough(path, forget):
    assert forget(path, "--older-than", "99999999w") == (0, "", "Forgot 0 sessions\n")


@pytest.mark.parametrize("selector", [("--user", "x\udcff"), ("--session", "z")])
def test_an_id_that_matches_nothing_is_no_success(path, forget, selector):
    code, out, err = forget(path, *selector)
    assert (code, out) == (1, "") and "no session matches" in err
    assert kept(path) == dict.fromkeys(IDS, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "or else --all"),
        (["--audio-only"], "or else --all"),
        (["--all", "--user", "u"], "or else --all"),
        (["--user", ""], "an empty id"),
        (["--session", "a"], "2 session ids begin"),
        (["--session", "a1", "--session", "a2"], "only once"),
        (["--older-than", "0d"], "more than zero"),
        *[(["--older-than", age], "not an age") for age in ("30", "-1d", "6M", "")],
    ],
)
def test_bad_input_erases_nothing(path, forget, arguments, message):
    code, out, err = forget(path, *arguments)
    assert (code, out, err.count("\n")) == (2, "", 1) and message in err
    assert kept(path) == dict.fromkeys(IDS, True)


def test_only_a_database_can_forget(path, forget):
    assert "is not a log database" in forget(exported(path), "--all")[2]
    absent = path.with_name("absent.db")
    assert forget(absent, "--all")[0] == 2 and not absent.exists()
