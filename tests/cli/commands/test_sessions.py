import json

import pytest
from rich.cells import cell_len

from orchestrator.testing.clock import run_virtual
from tests.turn_events.calls import Call, exported, record
from turn_events import SessionEnded, open_log


@pytest.fixture
def sessions(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def run(*arguments):
        code, out, err = cli("sessions", *arguments)
        return code, out + err

    return run


@pytest.fixture
def db(tmp_path):
    async def write():
        async with open_log(tmp_path / "calls.db", audio=True) as log:
            first = Call(log, "0123456789", provider="gemini", model="m").speak(600, b"abcd")
            first.add(SessionEnded("closed"))
            Call(log, "second", provider="\x1b[2J", model="日本語の模型" * 20)

    run_virtual(write())
    return tmp_path / "calls.db"


def test_each_call_is_one_line_that_fits(sessions, db):
    code, out = sessions(db)
    _, first, second = out.splitlines()
    assert code == 0
    assert " ".join(first.split()) == "01234567 2026-01-01 00:00 0:01 1202 ended yes gemini/m"
    assert second.split()[5:7] == ["open", "no"]
    assert "\\x1b[2J/日本語" in second
    assert second.endswith("…")
    assert cell_len(second) <= 80


def test_json_has_whole_values(sessions, db):
    first, second = json.loads(sessions(db, "--json")[1])["sessions"]
    assert first == {
        "id": "0123456789",
        "started_at": "2026-01-01T00:00:00Z",
        "duration_ms": 1201,
        "events": 1202,
        "provider": "gemini",
        "model": "m",
        "ended": True,
        "has_audio": True,
    }
    assert second["model"] == "日本語の模型" * 20


def test_short_ids_tell_the_calls_apart(sessions, tmp_path):
    record(tmp_path / "a.db", "customer-1-abc", "CUSTOMER-2-abc")
    lines = sessions(tmp_path / "a.db")[1].splitlines()[1:]
    assert [line.split()[0] for line in lines] == ["customer-1", "CUSTOMER-2"]


def test_an_export_lists_like_its_database(sessions, tmp_path):
    record(tmp_path / "a.db")
    assert sessions(exported(tmp_path / "a.db")) == sessions(tmp_path / "a.db")


def test_a_missing_file_is_named_and_not_made(sessions, tmp_path):
    code, out = sessions(tmp_path / "none.db")
    assert (code, len(out.splitlines())) == (2, 1)
    assert "none.db" in out
    assert not list(tmp_path.iterdir())
