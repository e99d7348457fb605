import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.turn_events.calls import Call, exported, record, stored
from turn_events import LogError, claims, forget, open_log, stop_action
from turn_events.log.sqlite import sink as sqlite_sink


@pytest.fixture
def path(tmp_path):
    return tmp_path / "calls.db"


async def test_a_claim_stores_the_call_first_and_is_given_once(place):
    async with open_log(place) as log:
        call = Call(log).speak()
        answers = await asyncio.gather(*[call.recording.claim("k") for _ in range(3)])
        assert answers == ["ours", "taken", "taken"]
        assert stored(place) == call.events
        assert not stop_action(place, "k") and not await call.recording.is_stopped("k")
    assert await call.recording.claim("late") == "failed"
    assert not await call.recording.is_stopped("late")
    forget(place, everything=True)
    async with open_log(place) as log:
        assert await Call(log, "next").recording.claim("k") == "taken"
    assert claims(place) == {"k": "run"}


async def test_a_stop_that_comes_first_wins(place):
    async with open_log(place) as log:
        recording = Call(log).recording
        assert not await recording.is_stopped("k")
        assert stop_action(place, "k") and stop_action(place, "k")
        assert await recording.is_stopped("k")
        assert await recording.claim("k") == "stopped"
    assert claims(place) == {"k": "stop"}


async def test_a_race_with_another_process_has_one_winner_for_each_key(place):
    stopper = (
        "import sys, turn_events\n"
        "for key in sys.stdin: print(turn_events.stop_action(sys.argv[1], key.strip()), flush=True)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    async with open_log(place) as log:
        recording = Call(log).recording
        with subprocess.Popen([sys.executable, "-c", stopper, place], **pipes) as process:
            for key in map(str, range(40)):
                print(key, file=process.stdin, flush=True)
                outcome = await recording.claim(key), process.stdout.readline().strip()
                assert outcome in {("ours", "False"), ("stopped", "True")}


async def test_a_locked_database_fails_the_claim_and_leaves_the_key_free(path, monkeypatch):
    monkeypatch.setattr(sqlite_sink, "BUSY_TIMEOUT_S", 0.01)
    async with open_log(path) as log:
        recording = Call(log).recording
        with closing(sqlite3.connect(path)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert await recording.claim("k") == "failed"
        assert await recording.claim("k") == "ours"


def test_only_a_database_that_exists_takes_a_stop(path):
    with pytest.raises(LogError, match="No such file"):
        stop_action(path, "k")
    assert not path.exists()
    record(path)
    export = exported(path)
    assert claims(export) == {}
    with pytest.raises(LogError, match="is not a log database"):
        stop_action(export, "k")
