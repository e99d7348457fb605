"""The speaker that writes to a device."""

import asyncio
from contextlib import suppress

import pytest

from orchestrator import StreamSpeaker
from orchestrator.testing.voice import voices_in
from tests.runtime.harness import Llm, calling, cascade

ONE = "Reply 1 comes here."
SECOND = bytes(48_000)
EAGER = getattr(asyncio, "eager_task_factory", None)  # From Python 3.12.


async def test_a_blocking_device_gets_nothing_after_a_clear():
    written = bytearray()

    async def write(pcm):
        written.extend(pcm)
        await asyncio.sleep(len(pcm) / 48_000)

    speaker = StreamSpeaker(write, lambda: written.extend(bytes(2)))
    async with calling(cascade(Llm(ONE)), speaker) as call:
        turn = call.cue("go")
        await call.at(690)
        call.interrupt()
        await call.at(2000)
    assert (written[-2:], voices_in(bytes(written))) == (bytes(2), [(1, 500)])
    assert turn.record.audio_played_ms == 490


@pytest.mark.parametrize("factory", dict.fromkeys([None, EAGER]))
async def test_an_idle_device_is_written_to_in_its_own_task_and_never_inside_play(factory):
    asyncio.get_running_loop().set_task_factory(factory)
    writes = []

    async def write(pcm):
        writes.append((pcm, asyncio.current_task()))
        with suppress(TimeoutError):
            async with asyncio.timeout(0.01):
                await asyncio.Future()

    me, before = asyncio.current_task(), asyncio.all_tasks()
    async with StreamSpeaker(write, lambda: None) as speaker:
        for pcm in (b"ab", b"cd", b"ef"):
            await asyncio.sleep(0.1)
            speaker.play(pcm)
            assert pcm not in dict(writes)
            await asyncio.sleep(0)
            assert writes[-1][0] == pcm
            if pcm == b"cd":
                speaker.play(b"no")
                speaker.clear()
    assert [pcm for pcm, _ in writes] == [b"ab", b"cd", b"ef"]
    assert not {task for _, task in writes} & {me, None}
    assert asyncio.all_tasks() == before


async def test_a_write_that_ignores_its_cancellation_takes_no_later_audio():
    writes = []

    async def write(pcm):
        writes.append(pcm)
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(0.04)

    async with StreamSpeaker(write, lambda: None) as speaker:
        for old, new in ((b"a1", b"b1"), (b"a2", b"b2")):
            await asyncio.sleep(1)
            speaker.play(old)
            speaker.play(old)
            await asyncio.sleep(0.01)
            speaker.clear()
            speaker.play(new)
        await asyncio.sleep(1)
    assert writes == [b"a1", b"b1", b"a2", b"b2"]


async def test_audio_that_is_cleared_before_the_writer_wakes_is_never_written():
    writes = []

    async def write(pcm):
        writes.append(pcm)

    async with StreamSpeaker(write, lambda: None) as speaker:
        for _ in range(2):  # First with no writer yet, then with one that is waiting.
            speaker.play(b"no")
            speaker.clear()
            speaker.play(b"ok")
            await asyncio.sleep(1)
    assert writes == [b"ok", b"ok"]


async def test_nothing_more_is_written_though_the_devices_clear_fails():
    writes = []

    async def write(pcm):
        writes.append(pcm)
        await asyncio.sleep(0.04)

    async with StreamSpeaker(write, lambda: 1 / 0) as speaker:
        speaker.play(SECOND)
        await asyncio.sleep(0.1)
        with pytest.raises(ZeroDivisionError):
            speaker.clear()
        await asyncio.sleep(1)
    assert (len(writes), speaker.position()) == (3, 4800)


async def test_a_write_that_a_clear_makes_fail_takes_nothing_from_the_position():
    async def write(pcm):
        try:
            await asyncio.sleep(0.04)
        except asyncio.CancelledError:
            raise OSError("aborted") from None

    async with StreamSpeaker(write, lambda: None) as speaker:
        speaker.play(SECOND)
        await asyncio.sleep(0.1)
        speaker.clear()
        speaker.play(SECOND)
        await asyncio.sleep(2)
        assert speaker.position() == 4800 + len(SECOND)


async def test_what_was_queued_on_leaving_is_not_played_at_the_next_entry():
    writes = []

    async def write(pcm):
        writes.append(pcm)
        await asyncio.sleep(0.04)

    speaker = StreamSpeaker(write, lambda: None, 24_000.0)
    for pcm in (SECOND, b"new!"):
        async with speaker:
            speaker.play(pcm)
            await asyncio.sleep(0.01)
    assert writes == [SECOND[:1920], b"new!"]
