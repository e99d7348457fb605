import asyncio
import random
import re
import resource
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.turn_events.calls import Call, events_of, kept_bytes, on_disk, record, stored, writer
from turn_events import Cue, LogError, forget, list_sessions, open_log, open_session
from turn_events.log.sqlite import forgetting as sqlite_forgetting
from turn_events.log.writer import RETENTION_INTERVAL_S

DAY = timedelta(days=1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "calls.db"


def ago(days):
    return (datetime.now(UTC) - days * DAY).isoformat(timespec="milliseconds")


def ids(path):
    return [info.id for info in list_sessions(path)]


def rows(path, sql):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchall()


@pytest.mark.parametrize(
    ("selectors", "gone"),
    [
        ({"session": "B"}, ["b-old"]),
        ({"session": "x"}, []),
        ({"user": "花子"}, ["a-new", "a-old"]),
        ({"user": "花"}, []),
        ({"older_than": 30 * DAY}, ["a-old", "b-old"]),
        ({"user": "花子", "older_than": 30 * DAY}, ["a-old"]),
        ({"everything": True}, ["a-new", "a-old", "b-old"]),
    ],
)
async def test_selectors(place, selectors, gone):
    async with open_log(place) as log:
        Call(log, "a-new", ago(29), user="花子")
        Call(log, "a-old", ago(31), user="花子")
        Call(log, "b-old", ago(31))
    before = ids(place)
    assert forget(place, dry_run=True, **selectors) == gone and ids(place) == before
    assert forget(place, **selectors) == gone
    assert ids(place) == [each for each in before if each not in gone]
    assert [each for each in before if b'"%b"' % each.encode() not in kept_bytes(place)] == gone


@pytest.mark.parametrize(
    "selectors",
    [{}, {"audio_only": True}, {"user": ""}, {"session": ""}, {"session": "a"}]
    + [{"older_than": days * DAY} for days in (0, -1)],
)
def test_an_unclear_choice_erases_nothing(place, selectors):
    record(place, "a1", "a2")
    with pytest.raises(LogError, match="calls"):
        forget(place, **selectors)
    assert ids(place) == ["a1", "a2"]


def test_nothing_is_left_in_the_view_or_beside_the_file(path):
    record(path, "a", "b", chunks=0)
    forget(path, session="a")
    assert rows(path, "SELECT session FROM events") == [("b",)]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("seed", range(2))
async def test_no_copy_of_a_word_survives_page_splits_or_the_reuse_of_space(path, seed):
    rng = random.Random(seed)
    async with open_log(path, audio=True) as log:
        live = {}
        for number in range(30):
            live[number] = Call(log, f"<{number}>", user=f"<U{number}>")
            for _ in range(30):
                for each, call in live.items():
                    size = rng.choice([5, 20, 60, 150, rng.randrange(1200)])
                    call.add(Cue(f"<W{each}>" * size), samples=b"<A%d>" % each * size)
                await call.recording.close()
            if len(live) == 8:
                victim = rng.choice(list(live)[:3])
                del live[victim]
                forget(path, user=f"<U{victim}>")
                assert set(map(int, re.findall(rb"<[UWA](\d+)>", on_disk(path)))) == set(live)
    assert [stored(path, f"<{each}>") for each in live] == [call.events for call in live.values()]
    assert rows(path, "PRAGMA integrity_check") == [("ok",)]
    assert rows(path, "SELECT min(rowid) > 1 FROM blocks") == [(1,)]


async def test_the_file_stops_growing_when_old_calls_are_forgotten(path):
    sizes = []
    async with open_log(path, audio=True) as log:
        for number in range(6):
            await Call(log, str(number)).speak(2000, bytes(500)).recording.close()
            forget(path, everything=True, audio_only=True)
            sizes.append(
                path.stat().st_size - rows(path, "SELECT sum(length(events)) FROM blocks")[0][0]
            )
    assert sizes[-1] < sizes[1] * 1.1


async def test_a_live_call_does_not_come_back(place):
    async with open_log(place, audio=True) as log:
        call, other = Call(log, "gone"), Call(log, "other")
        call.add(Cue("secret-1"), samples=b"secret-2")
        await call.recording.sync()
        reading = open_session(place, "gone")
        forget(place, session="gone")
        assert await call.recording.claim("k") == "failed"
        call.add(Cue("secret-3"), samples=b"secret-4")
        other.speak()
        assert not await call.recording.sync() and await other.recording.sync()
        assert b"secret" not in kept_bytes(place)
    assert (call.failures, other.failures) == (["recording stopped: it was forgotten"], [])
    assert ids(place) == ["other"] and stored(place) == other.events
    with pytest.raises(LogError, match="has been forgotten"):
        events_of(reading)


def test_a_call_that_another_process_is_recording(place):
    with writer(place, "secret", 300) as gone, writer(place, "other", 300) as other:
        assert gone.stdout.readline() and other.stdout.readline()
        forget(place, session="secret")
        assert b'"session":"secret"' not in kept_bytes(place)
        assert (gone.wait(60), other.wait(60)) == (0, 0)
    assert ids(place) == ["other"] and len(stored(place)) == 601


async def test_audio_alone_goes_and_no_more_is_stored(place):
    async with open_log(place, audio=True) as log:
        call, other = Call(log, "a").speak(3, b"secret"), Call(log, "b").speak(1, b"kept")
        await call.recording.sync()
        assert forget(place, session="a", audio_only=True) == ["a"]
        assert await call.speak(3, b"secret").recording.sync()
        assert b"secret" not in kept_bytes(place)
    assert [stored(place, "a"), stored(place, "b")] == [call.events, other.events]
    assert [info.has_audio for info in list_sessions(place)] == [False, True]
    assert [list(open_session(place, each).samples()) for each in "ab"] == [[], [(1, b"kept")]]


async def test_a_reader_in_the_way_is_reported(path, monkeypatch, caplog):
    monkeypatch.setattr(sqlite_forgetting, "READER_WAIT_S", 0)
    async with open_log(path) as log:
        call = Call(log, instructions="secret")
        await call.recording.sync()
        with closing(sqlite3.connect(path)) as reader:
            reader.executescript("BEGIN; SELECT * FROM blocks")
            with pytest.raises(LogError, match="still reading"):
                forget(path, everything=True)
            assert not await call.recording.erase() and "still reading" in caplog.text
            assert b"secret" in on_disk(path)
        assert await call.recording.erase()
        assert b"secret" not in on_disk(path)


@pytest.mark.parametrize("hops", range(8))
async def test_withdrawing_consent_at_any_point_of_a_commit(place, hops):
    async with open_log(place, audio=True) as log:
        call, other = Call(log, "gone", user="secret").speak(600, b"secret"), Call(log, "other")
        syncing = asyncio.create_task(other.recording.sync())
        for _ in range(hops):
            await asyncio.sleep(0)
            threading.Event().wait(0.002)
        call.add(Cue("secret"))
        assert await call.recording.erase() and await syncing
        call.add(Cue("secret"), samples=b"secret")
        assert not await call.recording.sync() and await call.recording.claim("k") == "failed"
        assert await other.speak().recording.claim("k") == "ours"
        assert b"secret" not in kept_bytes(place)
    assert ids(place) == ["other"] and stored(place) == other.events and not call.failures


@pytest.mark.parametrize("stored", [False, True])
async def test_an_open_log_erases_by_whole_ids_even_a_call_that_goes_on(place, stored):
    async with open_log(place) as log:
        call, _ = Call(log, "gone", user="secret"), Call(log, "gone-not")
        assert not stored or await call.recording.sync()
        assert await log.erase(["gone", "go", "unknown"])
        call.add(Cue("secret"))
    assert ids(place) == ["gone-not"] and b"secret" not in kept_bytes(place)


async def test_consent_can_be_withdrawn_after_the_log_has_closed(place):
    async with open_log(place) as log:
        call = Call(log, user="secret")
    assert await call.recording.erase()
    assert b"secret" not in kept_bytes(place)


async def test_retention_applies_at_opening_and_every_hour(place):
    threads = threading.active_count()
    async with open_log(place) as log:
        Call(log, "old", ago(2))
        Call(log, "new", ago(0))
    async with open_log(place, retention=DAY) as log:
        assert ids(place) == ["new"]
        await Call(log, "also-old", ago(2)).recording.sync()
        for _ in range(1000):  # The clock does not wait for a sweep's thread.
            await asyncio.sleep(RETENTION_INTERVAL_S)
            threading.Event().wait(0.01)
            if ids(place) == ["new"]:
                break
    assert ids(place) == ["new"]
    assert (asyncio.all_tasks(), threading.active_count()) == ({asyncio.current_task()}, threads)
    with pytest.raises(LogError, match="retention must be more than zero"):
        await open_log(place, retention=timedelta()).__aenter__()


FAMILY = {"first": "", "stranger": "", "second": "first", "sibling": "first", "third": "second"}


async def record_family(log):
    calls = {id: Call(log, id, ago(9), resumes=FAMILY[id], user=f"u-{id}") for id in FAMILY}
    for id, call in calls.items():
        call.add(Cue('"resumes":"first"' if id == "stranger" else "SECRET"))
    assert await call.recording.sync()
    return calls


@pytest.mark.parametrize("how", ["session", "user", "withdrawal"])
@pytest.mark.parametrize("id", ["first", "second", "sibling", "third"])
async def test_erasure_follows_resumed_calls_both_ways(place, id, how):
    async with open_log(place) as log:
        calls = await record_family(log)
        if how == "withdrawal":
            assert await calls[id].recording.erase()
        else:
            gone = forget(place, **{how: id if how == "session" else f"u-{id}"})
            assert (gone[0], len(gone)) == (id, 4)
    assert ids(place) == ["stranger"] and b"SECRET" not in kept_bytes(place)


async def test_a_withdrawal_before_the_first_commit_erases_the_resumed_call(place):
    async with open_log(place) as log:
        await record_family(log)
        assert await Call(log, "fourth", resumes="third").recording.erase()
    assert ids(place) == ["stranger"]


async def test_age_takes_no_younger_call_and_those_left_are_still_joined(place):
    async with open_log(place) as log:
        Call(log, "old", ago(9))
        Call(log, "one", ago(1), resumes="old")
        Call(log, "two", ago(1), resumes="old")
    assert forget(place, older_than=5 * DAY) == ["old"]
    assert forget(place, session="two") == ["two", "one"]


def test_a_log_is_erased_in_place_when_no_file_can_grow(path):
    record(path, chunks=3000, samples=b"SECRET" * 3000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # A -wal that holds all of its pages is larger than the database.
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size, limits[1]))
    try:
        assert forget(path, session="call") == ["call"]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert b"SECRET" not in on_disk(path)
    assert rows(path, "SELECT * FROM pragma_integrity_check, pragma_journal_mode") == [
        ("ok", "wal")
    ]
