"""What every store must do."""

import asyncio
import pickle
import random
import threading

import pytest

from tests.turn_events.calls import Call, events_of, record, stored
from turn_events import (
    Cue,
    LogError,
    SessionEnded,
    SessionInfo,
    forget,
    list_sessions,
    open_log,
    open_session,
    open_sessions,
)
from turn_events.log.store import BLOCK_EVENTS


async def test_interleaved_sessions_read_back_apart(place):
    async with open_log(place) as log:
        calls = [Call(log, f"call-{number}") for number in range(1100)]
        for _ in range(3):
            for call in calls:
                call.speak()
            await asyncio.sleep(0.07)
    assert [events_of(session) for session in open_sessions(place)] == [c.events for c in calls]


async def test_sessions_are_listed_in_the_order_recorded(place):
    async with open_log(place, audio=True) as log:
        Call(log, "z", provider="p", model="m").speak(2, b"abcd").add(SessionEnded("closed"))
    async with open_log(place) as log:
        Call(log, "a").add(Cue('{"type":"session_ended"'), samples=b"abcd")
    assert list_sessions(place) == [
        SessionInfo("z", "2026-01-01T00:00:00Z", 6, 5000, True, "p", "m", True),
        SessionInfo("a", "2026-01-01T00:00:00Z", 2, 1000, False, "", "", False),
    ]
    assert open_session(place).start.session == "a"


def test_an_id_is_found_in_another_case_in_any_script(place):
    record(place, "Call-Äb", "Call-Öb")
    assert open_session(place, "call-äB").id == "Call-Äb"
    assert forget(place, session="CALL-ö") == ["Call-Öb"]


async def test_samples_come_back_with_their_seq(place):
    async with open_log(place, audio=True) as log:
        call = Call(log)
        for number in range(1500):
            call.speak(samples=number.to_bytes(2) * 500)
    expected = [(1 + 2 * number, number.to_bytes(2) * 500) for number in range(1500)]
    assert list(open_session(place).samples()) == expected


async def test_a_live_session_can_be_followed(place):
    async with open_log(place) as log:
        call = Call(log)
        assert await call.recording.sync()
        session = open_session(place)
        seen = events_of(session)
        for _ in range(3):
            assert await call.speak(2).recording.sync()
            seen += events_of(session, seen[-1].seq)
            assert seen == call.events
    for after in range(-2, len(seen) + 1):
        assert events_of(session, after) == [event for event in seen if event.seq > after]


async def test_a_flood_is_cut_into_bounded_blocks_that_begin_with_an_input(place):
    async with open_log(place) as log:
        call = Call(log).speak(20_000)
    blocks = list(open_session(place).blocks())
    assert max(map(len, blocks)) <= BLOCK_EVENTS + 1
    assert not any(hasattr(block[0], "cause") for block in blocks)
    assert [event for block in blocks for event in block] == call.events


@pytest.mark.parametrize(
    "spoil",
    [
        lambda call: call.add(Cue("secret\ud800")),
        lambda call: call.add(Cue(object())),
        lambda call: call.recording.append(Cue("secret", seq=0, t=0), ()),
        lambda call: call.recording.append(Cue("secret", seq=5, t=1 << 70), ()),
    ],
)
async def test_an_event_that_cannot_be_stored_stops_only_its_session(place, spoil, caplog):
    with pytest.raises(LogError, match="session bad: recording stopped: event 5 cannot be stored"):
        async with open_log(place, audio=True) as log:
            bad, good = Call(log, "bad").speak(2, b"ab"), Call(log, "good")
            spoil(bad)
            bad.speak(samples=b"cd")
            assert not await bad.recording.sync()
            assert await good.speak().recording.sync()
    assert stored(place, "bad") == bad.events[:5]
    assert list(open_session(place, "bad").samples()) == [(1, b"ab"), (3, b"ab")]
    assert stored(place, "good") == good.events
    assert (len(bad.failures), good.failures) == (1, [])
    assert "recording stopped" in caplog.text and "secret" not in caplog.text


@pytest.mark.parametrize("same_commit", [True, False])
async def test_a_repeated_session_id_leaves_the_first_alone(place, same_commit):
    with pytest.raises(LogError, match="already has a session"):
        async with open_log(place) as log:
            first = Call(log).speak()
            if not same_commit:
                await first.recording.sync()
            Call(log).speak(5)
    assert stored(place) == first.events


@pytest.mark.parametrize("how", ["return", "raise", "cancel"])
async def test_leaving_commits_everything_and_leaves_nothing_running(place, how):
    threads, calls, ready = threading.enumerate(), [], asyncio.Event()

    async def use():
        async with open_log(place) as log:
            calls.append(Call(log).speak(1000))
            ready.set()
            if how == "raise":
                raise KeyError
            if how == "cancel":
                await calls[0].recording.sync()

    task = asyncio.create_task(use())
    await ready.wait()
    while how == "cancel" and not task.done():
        for other in asyncio.all_tasks() - {asyncio.current_task()}:
            other.cancel()
        await asyncio.sleep(0)
    [result] = await asyncio.gather(task, return_exceptions=True)
    kinds = {"return": type(None), "raise": KeyError, "cancel": asyncio.CancelledError}
    assert type(result) is kinds[how]
    assert stored(place) == calls[0].events
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert threading.enumerate() == threads


async def test_cancelling_the_opening_leaves_no_thread(place):
    threads = threading.enumerate()
    task = asyncio.create_task(open_log(place).__aenter__())
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert threading.enumerate() == threads


async def test_appending_to_a_closed_log_is_reported(place):
    async with open_log(place) as log:
        call = Call(log)
    assert not await call.speak().recording.sync()
    await asyncio.sleep(0)
    assert call.failures == ["recording stopped: the log is closed"]


@pytest.mark.parametrize(
    ("prefix", "found"), [("AB", "ab"), ("abC", "abcd"), ("a%", "a%_"), (None, "a%_")]
)
async def test_a_session_is_found_by_plain_prefix(place, prefix, found):
    async with open_log(place) as log:
        for session in ("ab", "abcd", "a%_"):
            Call(log, session)
    assert open_session(place, prefix).start.session == found
    with pytest.raises(LogError, match="3 session ids begin with 'a'"):
        open_session(place, "a")
    with pytest.raises(LogError, match="no session id begins with '_'"):
        open_session(place, "_")


async def test_odd_names_cost_no_other_call_its_commit(place):
    long = random.Random(0).randbytes(5000).hex()
    async with open_log(place) as log:
        calls = [Call(log, long, "never", user=long, model="a\0b"), Call(log, "花子", user="\0")]
    assert [events_of(session) for session in open_sessions(place)] == [c.events for c in calls]
    assert stored(place, "花") == calls[1].events


def test_a_session_can_be_sent_to_another_process(place):
    events = record(place)
    assert events_of(pickle.loads(pickle.dumps(open_session(place)))) == events
