"""Work that goes on to its end, whoever cancels it and however."""

import asyncio

import anyio
import pytest

from turn_events.shield import shielded


async def work(done):
    await asyncio.sleep(1)
    done.append("work")


async def test_a_native_cancellation_is_raised_only_after_the_work():
    done = []
    caller = asyncio.create_task(shielded(work(done)))
    for _ in range(3):
        await asyncio.sleep(0.1)
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
    await asyncio.wait([caller])
    assert (done, caller.cancelled()) == (["work"], True)


async def test_anyios_cancellation_comes_at_the_next_await():
    done = []
    with anyio.move_on_after(0.1):
        await shielded(work(done))
        done.append("after")
        await work(done)
    assert done == ["work", "after"]


@pytest.mark.parametrize("library", ["asyncio", "anyio"])
async def test_the_works_own_deadline_still_holds(library):
    async def bounded():
        if library == "anyio":
            with anyio.fail_after(0.1):
                await asyncio.sleep(1)
        else:
            async with asyncio.timeout(0.1):
                await asyncio.sleep(1)

    with pytest.raises(TimeoutError):
        await shielded(bounded())
