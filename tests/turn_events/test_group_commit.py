import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.turn_events.calls import Call
from turn_events import LogError
from turn_events.codec import decode_block
from turn_events.log import group_commit
from turn_events.log.group_commit import GroupCommit
from turn_events.log.store import Unreachable


class Disk:
    """A sink in memory, which can be made to fail or to hang."""

    def __init__(self):
        self.events, self.audio, self.writes = [], [], []
        self.broken = self.locked = self.no_room_for_audio = False
        self.error = LogError
        self.moving = asyncio.Event()
        self.moving.set()

    async def add_sessions(self, starts):
        if self.broken and self.error is Unreachable:
            raise Unreachable("broken")
        return dict.fromkeys(starts, 1)

    async def erase(self, session):
        if self.locked:
            await asyncio.sleep(5)
            raise self.error("locked")
        if self.broken:
            raise self.error("broken")
        self.events.clear()
        self.writes.append("erase")

    async def add_blocks(self, blocks):
        await self.moving.wait()
        if self.broken:
            raise self.error("broken")
        self.writes.append((round(asyncio.get_running_loop().time(), 3), len(blocks)))
        self.events += [event for block in blocks for event in decode_block(block[-1])]

    async def add_audio(self, pieces):
        if self.no_room_for_audio:
            raise LogError("full")
        self.audio += [piece[1:] for piece in pieces]

    async def sync(self):
        self.writes.append("sync")


@asynccontextmanager
async def on_disk():
    disk = Disk()
    log = GroupCommit("calls", disk, audio=True)
    yield log, disk
    await log.close()


async def test_all_sessions_share_one_write_every_100_ms_and_none_while_idle():
    async with on_disk() as (log, disk):
        calls = [Call(log, str(number)) for number in range(100)]
        for _ in range(7):
            for call in calls:
                call.speak()
            await asyncio.sleep(0.03)
        await asyncio.sleep(10)
        assert disk.writes == [(0.1, 100), (0.22, 100)]
        assert not asyncio.get_running_loop()._scheduled
        assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_sync_also_syncs_what_an_earlier_commit_wrote():
    async with on_disk() as (log, disk):
        call = Call(log)
        await asyncio.sleep(1)
        assert await call.recording.sync()
        assert disk.writes == [(0.1, 1), "sync"]


async def test_a_failure_that_passes_loses_nothing():
    async with on_disk() as (log, disk):
        disk.broken = True
        call = Call(log).speak(samples=b"ab")
        asyncio.get_running_loop().call_later(0.25, setattr, disk, "broken", False)
        assert await call.recording.sync()
        assert (disk.events, disk.audio) == (call.events, [(1, b"ab")])
        assert call.failures == []


async def test_sync_gives_up_on_a_lasting_failure_but_the_log_keeps_trying(caplog):
    async with on_disk() as (log, disk):
        disk.broken = True
        call = Call(log).speak()
        assert not await call.recording.sync()
        assert "calls: cannot write, still trying: broken" in caplog.text
        disk.broken = False
        await asyncio.sleep(0.2)
        assert (disk.events, call.failures) == (call.events, ["cannot write, still trying: broken"])


async def test_an_outage_costs_no_audio_and_only_a_sync_waits_for_its_end():
    async with on_disk() as (log, disk):
        disk.broken, disk.error = True, Unreachable
        call = Call(log).speak(samples=b"ab")
        asyncio.get_running_loop().call_later(5, setattr, disk, "broken", False)
        await call.recording.close()
        assert asyncio.get_running_loop().time() == 0
        assert await call.recording.sync()
        assert (disk.events, disk.audio) == (call.events, [(1, b"ab")])
        assert call.failures == ["cannot write, still trying: broken"]


async def test_a_call_that_is_still_to_be_written_is_not_called_erased():
    async def refuse(starts):
        raise LogError("locked")

    async with on_disk() as (log, disk):
        disk.add_sessions = refuse
        call = Call(log).speak()
        assert not await log.erase([call.recording.session])
        assert await log.erase(["another"])
        del disk.add_sessions
        assert await log.erase([call.recording.session])
        assert disk.events == []


@pytest.mark.parametrize("stored_s", [0, 1])
async def test_an_erasure_that_an_outage_stopped_is_done_when_it_is_over(stored_s):
    async with on_disk() as (log, disk):
        call = Call(log).speak()
        await asyncio.sleep(stored_s)
        disk.broken, disk.error = True, Unreachable
        await call.speak().recording.close()
        assert not await call.recording.erase()
        await asyncio.sleep(5)
        disk.broken = False
        await asyncio.sleep(3)
        assert (disk.events, disk.writes[-1], log.first_loss) == ([], "erase", "")


@pytest.mark.parametrize("error", [LogError, Unreachable])
@pytest.mark.parametrize("freed", ["while open", "at the close", "never"])
async def test_a_locked_erasure_holds_up_no_other_call_and_is_not_given_up(error, freed):
    clock, others = asyncio.get_running_loop().time, asyncio.all_tasks()
    async with on_disk() as (log, disk):
        disk.locked, disk.error = True, error
        call = Call(log, "locked").speak()
        assert await call.recording.sync()
        assert not await call.recording.erase()
        await asyncio.sleep(60)
        began = clock()
        assert await asyncio.wait_for(Call(log, "other").speak().recording.sync(), 20)
        assert clock() == began
        disk.locked = freed == "never"
        await asyncio.sleep(60 * (freed == "while open"))
        assert ("erase" in disk.writes) == (freed == "while open")
    assert ("erase" in disk.writes) == (freed != "never")
    assert log.first_loss == "calls: session locked: cannot be erased: locked" * (freed == "never")
    assert asyncio.all_tasks() == others


async def test_audio_that_does_not_fit_is_shed_and_events_go_on():
    async with on_disk() as (log, disk):
        disk.no_room_for_audio = True
        call = Call(log).speak(samples=b"ab")
        assert await call.recording.sync()
        assert await call.speak(samples=b"cd").recording.sync()
    assert (disk.events, call.failures) == (call.events, ["audio is no longer stored: full"])


async def test_a_hung_disk_costs_audio_first_then_stops_the_recording(monkeypatch):
    monkeypatch.setattr(group_commit, "COMMIT_EARLY_BYTES", 10_000)
    monkeypatch.setattr(group_commit, "SHED_AUDIO_BYTES", 50_000)
    monkeypatch.setattr(group_commit, "STOP_BYTES", 100_000)
    async with on_disk() as (log, disk):
        disk.moving.clear()
        call = Call(log)
        for _ in range(100):
            call.speak(50, bytes(100))
            await asyncio.sleep(0.1)
        assert [failure.partition(":")[0] for failure in call.failures] == [
            "audio is no longer stored",
            "recording stopped",
        ]
        disk.moving.set()
        assert not await call.speak().recording.sync()
        assert 1000 < len(disk.events) < 1500 and len(disk.events) % 2
        assert disk.events == call.events[: len(disk.events)]
        assert await Call(log, "next").recording.sync()


async def test_leaving_gives_up_on_a_store_whose_failures_outlast_the_retry_timer():
    async def slow_failure(blocks):
        await asyncio.sleep(1)
        raise LogError("locked")

    async with on_disk() as (log, disk):
        disk.add_blocks = slow_failure
        call = Call(log).speak()
        await asyncio.sleep(0.5)
    await asyncio.sleep(0)
    assert call.failures[-1] == "recording stopped: locked"
    assert asyncio.get_running_loop().time() < 10
