import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest

from tests.turn_events.calls import Call, events_of, record, stored, writer
from turn_events import LogError, Unknown, list_sessions, open_log, open_session
from turn_events.log.sqlite.file import ReadOnlyDatabase


@pytest.fixture
def path(tmp_path):
    return tmp_path / "通話 100%41 #1?mode=rw.db"


def files(folder):
    found = [file for file in folder.iterdir() if file.is_file()]
    return {file.name: (file.stat().st_mtime_ns, file.read_bytes()) for file in found}


def alter(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def killed(path):
    with writer(path) as process:
        process.stdout.readline()


def copied_without_shm(path):
    killed(path)
    Path(f"{path}-shm").unlink()


def with_bare_wal_header(path):
    record(path, "earlier")
    killed(path)
    os.truncate(f"{path}-wal", 32)


@pytest.mark.parametrize("make", [record, killed, copied_without_shm, with_bare_wal_header])
def test_reading_changes_no_file(path, make):
    make(path)
    before = files(path.parent)
    [info] = list_sessions(path)
    assert len(stored(path)) == info.events > 0
    assert files(path.parent) == before


@pytest.mark.parametrize("make", [record, killed, copied_without_shm])
def test_a_read_only_directory_can_be_read(make):
    script = (
        "import os, sys; from turn_events import open_session\n"
        "if os.getuid() == 0: os.setuid(65534)  # Modes do not bind root.\n"
        "print(open_session(sys.argv[1]).start.session)"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make(folder / "calls.db")
        for file in [*folder.iterdir(), folder]:
            file.chmod(0o555)
        command = [sys.executable, "-c", script, folder / "calls.db"]
        assert subprocess.check_output(command) == b"call\n"


def test_another_process_can_be_followed_to_its_end_through_a_link(path):
    link = path.with_name("link")
    link.symlink_to(path)
    with writer(path, chunks=200) as process:
        process.stdout.readline()
        session, seen = open_session(link), []
        for _ in process.stdout:
            seen += events_of(session, len(seen) - 1)
    seen += events_of(session, len(seen) - 1)
    assert [event.seq for event in seen] == list(range(401))


async def test_reading_keeps_the_locks_of_a_writer_in_this_process(path):
    async with open_log(path) as log:
        call = Call(log)
        await call.recording.sync()
        stored(path)
        # Were the locks gone, this process would think itself the last and remove the -wal.
        with writer(path, "other", 1) as process:
            assert process.wait(60) == 0
        assert Path(f"{path}-wal").exists()
        call.speak()
    assert stored(path, "call") == call.events


def test_a_query_is_repeated_if_a_writer_starts_during_it(path):
    record(path)
    counts = []

    def count(db):
        counts.append(db.execute("SELECT count(*) FROM sessions").fetchone()[0])
        if len(counts) == 1:
            with writer(path, "other", 1) as process:
                process.wait(60)
        return counts[-1]

    assert ReadOnlyDatabase(path).query(count) == 2


def test_reading_streams_in_flat_memory(path):
    record(path, chunks=50_000)
    tracemalloc.start()
    try:
        assert sum(map(len, open_session(path).blocks())) == 100_001
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3 << 20 < path.stat().st_size / 2


def cut_to(size):
    def cut(path):
        record(path, chunks=2000)
        os.truncate(path, size % path.stat().st_size)

    return cut


def newer(path):
    record(path)
    alter(path, "PRAGMA user_version = 2")


REFUSED = [
    (Path.mkdir, "is a directory"),
    (os.mkfifo, "is not a file"),
    (lambda path: path.write_text("x"), "is not a log"),
    (lambda path: path.write_text("my notes\n" * 500), "is not a log"),
    (lambda path: alter(path, "CREATE TABLE mine (x)"), "another program's"),
    (lambda path: alter(path, "PRAGMA journal_mode = WAL; CREATE TABLE t (x)"), "another program"),
    (newer, "format 2, newer than format 1"),
    *[(cut_to(size), "truncated") for size in (1000, 4096, 40_960, -4096, -1)],
]


@pytest.mark.parametrize("read", [list_sessions, open_session])
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        *REFUSED,
        (lambda path: None, "No such file"),
        (Path.touch, "is empty"),
        (cut_to(50), "truncated"),
    ],
)
def test_a_reader_refuses_what_is_no_log(path, make, cause, read):
    make(path)
    before = files(path.parent)
    with pytest.raises(LogError, match=cause) as refusal:
        read(path)
    assert str(refusal.value).startswith(f"{path}: ")
    assert files(path.parent) == before


@pytest.mark.parametrize(("make", "cause"), REFUSED)
def test_a_writer_refuses_what_is_no_log(path, make, cause):
    make(path)
    before = files(path.parent)
    with pytest.raises(LogError, match=cause):
        record(path)
    assert files(path.parent) == before


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("DELETE FROM blocks WHERE rowid = 1", "events 0 to 512 are missing"),
        ("DELETE FROM blocks WHERE rowid = 2", "events 513 to 1024 are missing"),
        ("INSERT INTO blocks SELECT * FROM blocks", "event 512 is repeated"),
        ("UPDATE blocks SET events = substr(events, 1, 99)", "events 0 to 512: damaged"),
        ("UPDATE blocks SET events = NULL", "damaged"),
        ("UPDATE blocks SET events = replace(events, '24000', '0')", "at seq 0.*sample_rate"),
        ("DROP TABLE blocks", "damaged"),
        ("DELETE FROM blocks", "holds no sessions"),
    ],
)
def test_damage_is_named(path, damage, cause):
    record(path, chunks=1000)
    alter(path, damage)
    with pytest.raises(LogError, match=cause):
        stored(path)


def test_random_damage_raises_nothing_but_log_error(path):
    whole = path.with_name("whole.db")
    record(whole, chunks=20, samples=b"abcd")
    chance, refusals = random.Random(0), 0
    for _ in range(500):
        shutil.copyfile(whole, path)
        with path.open("r+b") as file:
            file.seek(chance.randrange(whole.stat().st_size))
            file.write(chance.randbytes(chance.choice([1, 200])))
        try:
            list_sessions(path), stored(path), list(open_session(path).samples())
        except LogError:
            refusals += 1
    assert refusals > 20


def test_events_of_a_later_version_are_read_as_unknown(path):
    events = record(path, chunks=1)
    alter(path, "UPDATE blocks SET events = replace(events, 'owns_wire', 'new_reason')")
    *known, unknown = stored(path)
    assert known == events[:2]
    assert (type(unknown), unknown.name, unknown.seq) == (Unknown, "play_audio", 2)
