"""What is particular to PostgreSQL. The other files here run their `place` tests on it too."""

import asyncio
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from tests.turn_events.calls import Call, losses, record, stored
from tests.turn_events.postgres import PASSWORD, LossyLine, pooled, running, sql
from turn_events import (
    Cue,
    LogError,
    claims,
    forget,
    list_sessions,
    open_log,
    open_session,
    stop_action,
)
from turn_events.log import group_commit
from turn_events.log.postgres import backend as postgres_backend
from turn_events.log.postgres import connection as postgres_connection
from turn_events.log.postgres import sink as postgres_sink

pytestmark = pytest.mark.full

COUNTS = "SELECT " + ", ".join(
    f"(SELECT count(*) FROM turn_events.{table})" for table in ("sessions", "blocks", "audio")
)


@pytest.mark.parametrize("lost", [1, 2, 7])
@pytest.mark.parametrize("table", ["sessions", "blocks", "audio"])
async def test_a_commit_whose_answer_is_lost_is_kept_once(postgres, url, table, lost):
    with closing(LossyLine(postgres.port, f"INSERT INTO {table}".encode())) as line:
        line.losses = lost
        async with open_log(line.url(url), audio=True) as log:
            call = Call(log).speak(2, b"ab")
            assert await call.recording.sync()
            call.speak(1, b"cd")
    assert (line.losses, losses(call.failures), stored(url)) == (0, [], call.events)
    assert list(open_session(url).samples()) == [(1, b"ab"), (3, b"ab"), (5, b"cd")]
    assert sql(url, COUNTS) == [(1, 2, 3)]


@pytest.mark.parametrize(("lost", "answer"), [(1, "ours"), (2, "failed")])
async def test_a_claim_whose_answer_is_lost_is_never_given_twice(postgres, url, lost, answer):
    with closing(LossyLine(postgres.port, b"INSERT INTO claims")) as line:
        line.losses = lost
        async with open_log(line.url(url)) as log:
            recording = Call(log).recording
            assert [await recording.claim("k"), await recording.claim("k")] == [answer, "taken"]


async def test_a_session_has_one_writer(url):
    with pytest.raises(LogError, match="already has a session"):
        async with open_log(url) as one, open_log(url) as other:
            calls = [Call(one).speak(1), Call(other).speak(2)]
            kept = await asyncio.gather(*[call.recording.sync() for call in calls])
    assert sorted(kept) == [False, True]
    assert stored(url) == calls[kept.index(True)].events


async def test_a_crash_loses_nothing_and_holds_up_only_actions(postgres, url, caplog):
    async with open_log(url, audio=True) as log:
        call = Call(log, "before").speak(1, b"ab")
        await call.recording.close()
        reading = open_session(url)
        with postgres.down():
            late = Call(log, "during").speak(1, b"cd")
            await late.recording.close()
            claiming = asyncio.create_task(call.speak(1, b"ef").recording.claim("k"))
            while "still trying" not in caplog.text:
                await call.recording.close()
            assert not claiming.done()
        assert await claiming == "ours"
    assert [stored(url, "before"), stored(url, "during")] == [call.events, late.events]
    assert list(reading.samples()) == [(1, b"ab"), (3, b"ef")]
    assert not losses(call.failures + late.failures) and PASSWORD not in caplog.text


async def test_leaving_waits_for_a_restart(postgres, url):
    restart = threading.Timer(1, postgres.start)
    async with open_log(url) as log:
        call = Call(log).speak()
        postgres.stop("fast")
        restart.start()
    restart.join()
    assert stored(url) == call.events


async def test_an_outage_that_lasts_is_reported(postgres, url, monkeypatch):
    monkeypatch.setattr(group_commit, "OUTAGE_WAIT_S", 0.2)
    opening = open_log(url)
    call = Call(log := await opening.__aenter__())
    assert await call.recording.sync()
    with postgres.down():
        assert await call.speak().recording.claim("k") == "failed"
        unsure = Call(log, "unsure").recording
        await unsure.close()
        assert not await unsure.erase()
        with pytest.raises(LogError, match=r"recording stopped: .*refused"):
            await opening.__aexit__(None, None, None)
    assert (stored(url), claims(url)) == (call.events[:1], {})


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(postgres_sink, "SILENCE_S", 0.5)
    monkeypatch.setattr(postgres_backend, "SILENCE_S", 0.5)


async def test_a_hung_server_holds_up_no_end_of_a_call_and_loses_nothing(postgres, url, impatient):
    with closing(LossyLine(postgres.port, b"INSERT INTO blocks")) as line:
        async with open_log(line.url(url), audio=True) as log:
            line.hung = True
            call = Call(log).speak(2, b"ab")
            await call.recording.close()
            line.hung = False
    assert (losses(call.failures), stored(url)) == ([], call.events)
    assert sql(url, COUNTS) == [(1, 1, 2)]


async def test_work_that_waited_behind_a_hung_query_is_not_tried_in_turn(postgres, url, impatient):
    with closing(LossyLine(postgres.port, b"FROM claims")) as line:
        async with open_log(line.url(url)) as log:
            recording = Call(log).recording
            assert await recording.sync() and stop_action(url, "k")
            line.hung = True
            polls = [asyncio.create_task(recording.is_stopped("k")) for _ in range(20)]
            await polls[0]
            line.hung = False
            assert await asyncio.gather(*polls) == [False] * 20
            assert await recording.is_stopped("k")


@pytest.mark.parametrize(
    "query", [b"SET LOCAL search_path", b"SELECT key, id", b"DELETE FROM blocks"]
)
def test_a_command_gives_up_on_a_hung_server(postgres, url, impatient, query, caplog):
    events = record(url)
    with closing(LossyLine(postgres.port, query)) as line:
        line.hung = True
        with pytest.raises(LogError, match=r"calls\d+: the server has been silent for 0.5 s"):
            forget(line.url(url), everything=True)
    assert (stored(url), caplog.text) == (events, "")


async def test_a_locked_table_is_an_outage_that_costs_no_audio(url, monkeypatch, caplog):
    monkeypatch.setattr(postgres_connection, "LOCK_WAIT_MS", 10)
    async with open_log(url, audio=True) as log:
        with psycopg.connect(url) as vacuum:
            vacuum.execute("LOCK turn_events.blocks")
            call = Call(log).speak(1, b"ab")
            while "still trying" not in caplog.text:
                await call.recording.close()
    assert (losses(call.failures), list(open_session(url).samples())) == ([], [(1, b"ab")])


def test_of_several_hosts_one_that_can_be_written_is_used(postgres, url):
    with running() as standby:
        name, first = url.rpartition("/")[2], f"127.0.0.1:{standby.port}"
        admin = f"postgresql://tester:{PASSWORD}@{first}/postgres"
        sql(admin, f"CREATE DATABASE {name}")
        sql(admin, f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        both = url.replace("@", f"@{first},")
        assert record(both) == stored(url)
        assert stop_action(both, "k") and forget(both, everything=True) == ["call"]


def test_a_read_only_server_can_be_read_and_refuses_a_writer_at_once(url):
    events = record(url)
    sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only = on")
    assert stored(url) == events
    with pytest.raises(LogError, match="session is read-only"):
        record(url, "more")


async def test_forgetting_beside_a_write_leaves_no_row(url):
    async with open_log(url, audio=True) as log:
        for number in range(15):
            call = Call(log, str(number))
            await call.recording.sync()
            with ThreadPoolExecutor(1) as pool:
                forgetting = pool.submit(forget, url, everything=True)
                while await call.speak(20, b"secret").recording.sync():
                    pass
            assert forgetting.result() == [str(number)]
    assert sql(url, COUNTS) == [(0, 0, 0)]


def test_many_writers_may_be_the_first(url):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(record, [url] * 4, "abcd"))
    assert sorted(info.id for info in list_sessions(url)) == list("abcd")


@pytest.mark.parametrize(
    "use",
    [list_sessions, claims, lambda url: stop_action(url, "k"), lambda url: forget(url, user="u")],
)
def test_only_a_writer_creates_anything(url, use):
    with pytest.raises(LogError, match=r"tester@127.0.0.1:\d+/calls\d+: holds no log"):
        use(url)
    assert sql(url, "SELECT 1 FROM pg_namespace WHERE nspname = 'turn_events'") == []


def test_roles_need_only_the_documented_rights(url):
    record(url, "first")
    for role, rights in [("reader", "SELECT"), ("worker", "SELECT, INSERT, UPDATE, DELETE")]:
        sql(
            url,
            f"""CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}';
            GRANT USAGE ON SCHEMA turn_events TO {role};
            GRANT {rights} ON ALL TABLES IN SCHEMA turn_events TO {role}""",
        )
    reader, worker = url.replace("tester", "reader"), url.replace("tester", "worker")
    assert record(worker, "second", samples=b"ab") == stored(reader)
    with pytest.raises(LogError, match="permission denied"):
        forget(reader, everything=True)
    assert forget(worker, everything=True) == ["first", "second"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("UPDATE turn_events.format SET format = 99", "format 99, newer"),
        ("DROP TABLE turn_events.format", "another program's"),
    ],
)
def test_a_newer_or_foreign_schema_is_refused(url, change, cause):
    record(url)
    sql(url, change)
    for use in (list_sessions, record):
        with pytest.raises(LogError, match=cause):
            use(url)


def test_an_encoding_that_cannot_hold_every_id_is_refused(postgres):
    with pytest.raises(LogError, match="must be UTF8"):
        record(postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (PASSWORD, PASSWORD + "x", "password authentication failed"),
        (PASSWORD, PASSWORD + "%zz", "not percent-encoded"),
        (PASSWORD, PASSWORD + "%ff", "not percent-encoded"),
        ("/calls", f"/calls?password=a&{PASSWORD}=", "unknown parameter"),
        ("/calls", "/absent", "does not exist"),
        ("127.0.0.1", "localhost..", "not a host's name"),
    ],
)
@pytest.mark.parametrize("use", [list_sessions, record])
def test_no_error_holds_the_password(url, use, old, new, cause):
    with pytest.raises(LogError, match=cause) as caught:
        use(url.replace(old, new))
    assert "\n" not in str(caught.value)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    assert not isinstance(caught.value.__context__, psycopg.Error)


async def test_the_view_shows_one_event_a_row(url):
    async with open_log(url) as log:
        Call(log).add(Cue("花子 \\u0000 \0"))
    assert sql(url, "SELECT session, seq, t, type, event->>'text' FROM turn_events.events") == [
        ("call", 0, 0, "session_started", None),
        ("call", 1, 1000, "cue", "花子 \\u0000 \ufffd"),
    ]


async def test_behind_a_transaction_pooler_nothing_is_left_for_other_clients(postgres, url):
    left = "SELECT name, setting FROM pg_settings UNION SELECT name, '' FROM pg_prepared_statements"
    with (
        pooled(url, postgres.port) as shared,
        psycopg.connect(shared, autocommit=True, application_name="other") as other,
    ):
        before = set(other.execute(left, prepare=False))
        async with open_log(shared, audio=True) as log, open_log(shared) as second:
            calls = [Call(log, "a"), Call(second, "b")]
            for number in range(20):
                assert (
                    await calls[number % 2].speak(1, b"ab").recording.claim(str(number)) == "ours"
                )
                assert set(other.execute(left, prepare=False)) == before
        assert forget(shared, session="b") == ["b"]
        assert stored(shared) == calls[0].events
