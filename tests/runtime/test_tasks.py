"""Stopping users' code, which may take its time or refuse."""

import asyncio
from contextlib import suppress

import anyio

from orchestrator.runtime.tasks import GIVE_UP_S, Supervisor


async def test_tasks_are_cancelled_in_order_and_may_await_as_they_clean_up():
    cancelled, closed = [], []

    async def service(number):
        try:
            await asyncio.Future()
        finally:
            cancelled.append(number)
            await asyncio.sleep(0.4)
            closed.append(number)

    supervisor = Supervisor()
    for number in range(20):
        supervisor.spawn(service(number))
    await asyncio.sleep(1)
    await supervisor.stop()
    assert cancelled == sorted(closed) == list(range(20))


async def test_a_task_is_cancelled_again_and_one_that_never_stops_is_left_behind(caplog):
    async def stubborn(times):
        for _ in range(times):
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(1)

    supervisor = Supervisor()
    brief, endless = supervisor.spawn(stubborn(3)), supervisor.spawn(stubborn(10))
    await asyncio.sleep(0)
    began = anyio.current_time()
    await supervisor.stop()
    assert (brief.done(), endless.done(), anyio.current_time() - began) == (True, False, GIVE_UP_S)
    assert "1 tasks ignore cancellation" in caplog.text
    await endless
