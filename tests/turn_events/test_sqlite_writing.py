import asyncio
import random
import resource
import sqlite3
import stat
import threading
from contextlib import ExitStack, closing

import pytest

from orchestrator import Bot, Session
from tests.turn_events.calls import Call, record, stored, writer
from turn_events import LogError, forget, list_sessions, open_log
from turn_events.log.sqlite import sink as sqlite_sink


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_sink, "BUSY_TIMEOUT_S", 0.01)
    return tmp_path / "calls.db"


@pytest.mark.parametrize("exists", [False, True])
async def test_all_its_files_are_private(path, exists):
    if exists:
        path.touch(0o644)
    async with open_log(path) as log:
        await Call(log).recording.sync()
        modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()}
    assert modes == {f"calls.db{end}": 0o600 for end in ("", "-wal", "-shm", "-reserve")}
    assert list(path.parent.iterdir()) == [path]


def test_connections_take_their_options_by_keyword_as_python_3_15_requires(path, monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda database, **named: connect(database, **named))
    record(path, chunks=1)
    assert forget(path, everything=True) == ["call"]


def test_the_view_shows_one_event_a_row(path):
    record(path, chunks=1)
    with closing(sqlite3.connect(path)) as db:
        rows = db.execute(
            "SELECT session, seq, t, type, json_extract(event, '$.bytes') FROM events"
        )
        assert rows.fetchall() == [
            ("call", 0, 0, "session_started", None),
            ("call", 1, 1000, "audio_chunk", 4),
            ("call", 2, 1000, "play_audio", 4),
        ]


async def test_a_missing_directory_is_refused(tmp_path):
    with pytest.raises(LogError, match=r"calls\.db: cannot be written \(No such file"):
        await open_log(tmp_path / "absent" / "calls.db").__aenter__()
    assert not list(tmp_path.iterdir())


async def test_a_lock_delays_events_and_loses_them_only_if_it_outlasts_the_log(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        with pytest.raises(LogError, match="recording stopped: database is locked"):
            async with open_log(path) as log:
                other.execute("BEGIN IMMEDIATE")
                call = Call(log).speak()
                assert not await call.recording.sync()
                other.execute("ROLLBACK")
                assert await call.speak().recording.sync()
                other.execute("BEGIN IMMEDIATE")
                call.speak()
        assert stored(path) == call.events[:5]
    trying = "cannot write, still trying: database is locked"
    assert call.failures == [trying, trying, "recording stopped: database is locked"]


async def test_a_full_disk_leaves_a_whole_prefix(path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, limits[1]))
    try:
        with pytest.raises(LogError, match="audio is no longer stored"):
            async with open_log(path, audio=True) as log:
                call = Call(log)
                while await call.speak(500, bytes(1000)).recording.sync():
                    safe = len(call.events)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert call.failures[-1].startswith("recording stopped")
    assert stored(path) == call.events[:safe]


@pytest.mark.parametrize("seed", range(4))
def test_a_killed_writer_leaves_a_whole_prefix_that_is_nearly_all(path, seed):
    with writer(path) as process:
        for _ in range(random.Random(seed).randrange(130, 300)):
            process.stdout.readline()
        last = process.stdout.readline()
        process.kill()
        appended = int([last, *process.stdout][-1])
    events = stored(path)
    assert events == record(path.with_name("whole.db"), chunks=len(events) // 2)
    # Two events take at least 2 ms, so 250 events are at least 250 ms.
    assert appended - len(events) <= 250
    record(path, "after")
    assert stored(path, "call") == events


def test_several_processes_create_and_write_one_file(path):
    with ExitStack() as stack:
        processes = [stack.enter_context(writer(path, name, 150)) for name in "abc"]
        assert [process.wait(60) for process in processes] == [0, 0, 0]
    assert {info.id: info.events for info in list_sessions(path)} == dict.fromkeys("abc", 301)


def test_two_logs_of_one_process_share_a_file_on_the_real_clock(tmp_path):
    async def write(session):
        async with open_log(tmp_path / "calls.db") as log:
            assert await Call(log, session).speak().recording.sync()

    async def both():
        await asyncio.gather(write("a"), write("b"))

    asyncio.run(both())
    assert [info.events for info in list_sessions(tmp_path / "calls.db")] == [3, 3]


@pytest.fixture
def hang(monkeypatch):
    """Makes the disk hang in the statements that begin with some words, until an event is set."""
    moving, words, connect = threading.Event(), [], sqlite3.connect

    class Hanging(sqlite3.Connection):
        def execute(self, sql, *values):
            if sql.startswith(tuple(words)):
                moving.wait()
            return super().execute(sql, *values)

    others = set(threading.enumerate())
    monkeypatch.setattr(sqlite_sink, "HUNG_S", 0.3)
    monkeypatch.setattr(
        sqlite3, "connect", lambda *it, **named: connect(*it, factory=Hanging, **named)
    )
    yield lambda sql: words.append(sql) or moving
    moving.set()
    for thread in set(threading.enumerate()) - others:
        thread.join()


# A thread that was left behind finds the loop closed when its disk comes back.
left_behind = pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")


@left_behind
async def test_a_hung_disk_holds_neither_a_session_nor_its_log(path, hang):
    hang("INSERT INTO blocks")
    with pytest.raises(LogError, match="recording stopped: the store has not answered"):
        async with open_log(path) as log, Session(Bot(), log=log):
            pass


@left_behind
async def test_a_disk_that_hangs_on_opening_is_named(path, hang):
    hang("BEGIN")
    with pytest.raises(LogError, match=r"calls\.db: the store has not answered"):
        await open_log(path).__aenter__()


@pytest.mark.parametrize("sql", ["INSERT OR IGNORE INTO sessions", "INSERT INTO blocks"])
async def test_a_write_that_hung_and_then_succeeded_is_kept_once(path, hang, sql):
    moving = hang(sql)
    async with open_log(path) as log:
        call = Call(log).speak()
        assert not await call.recording.sync()
        moving.set()
        while not await call.speak().recording.sync():
            pass
    assert stored(path) == call.events


def test_it_writes_without_the_clause_that_sqlite_3_34_lacks(path, monkeypatch):
    def traced(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(statements.append)
        return db

    async def claim():
        async with open_log(path) as log:
            return await Call(log).recording.claim("key")

    connect, statements = sqlite3.connect, []
    monkeypatch.setattr(sqlite3, "connect", traced)
    assert asyncio.run(claim()) == "ours"
    assert "INTO claims" in str(statements) and "RETURNING" not in str(statements)


def test_an_sqlite_that_is_too_old_is_refused_on_opening(path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(LogError, match=r"calls\.db: .*3\.32 is needed"):
        record(path)
    assert not path.exists()
