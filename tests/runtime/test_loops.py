"""A session on event loops that are not asyncio's default, and at a loop's end."""

import asyncio
import math

import pytest

from orchestrator import Bot, Session, open_log, open_session
from orchestrator.analysis.summary import summarize
from orchestrator.runtime.call import Call
from orchestrator.testing.clock import VirtualLoop
from tests.runtime.harness import Llm, assert_sound, calling, cascade


@pytest.mark.skipif(not hasattr(asyncio, "eager_task_factory"), reason="from Python 3.12")
async def test_services_that_answer_at_once_work_with_eager_tasks():
    async def llm(request):
        yield "One. "
        yield "Two."

    async def tts(text):
        yield bytes(4800)

    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    async with calling(Bot(llm=llm, tts=tts)) as call:
        turn = await call.cue("go").finished()
    assert (turn.outcome, turn.heard_text) == ("completed", "One. Two.")


class MillisecondLoop(VirtualLoop):
    """As uvloop: its clock and its timers have whole milliseconds. A pass takes 0.1 ms."""

    def time(self):
        return math.floor(super().time() * 1000 + 1e-6) / 1000 + 1e-9

    def call_at(self, when, callback, *args, context=None):
        if round((when - self.time()) * 1000) <= 0:
            self.stall(0.0001)
        return super().call_at(round(when, 3), callback, *args, context=context)


def test_a_loop_with_a_coarse_clock_does_not_spin_at_each_deadline(monkeypatch):
    wake, idle_wakes = Call._wake, []

    def counted(call):
        events = call.ledger.events
        wake(call)
        idle_wakes.append(call.ledger.events == events)

    async def main():
        async with Session(Bot()) as session:
            for _ in range(10):
                assert (await session.cue("go").finished()).outcome == "timed_out"

    monkeypatch.setattr(Call, "_wake", counted)
    with asyncio.Runner(loop_factory=MillisecondLoop) as runner:
        runner.run(main())
    assert sum(idle_wakes) <= 1


def test_a_call_that_is_still_open_when_the_loop_ends_is_closed_cleanly(tmp_path):
    async def call(playing):
        bot = cascade(Llm("Hello there."))
        async with open_log(tmp_path / "calls.db") as log, Session(bot, log=log) as session:
            session.cue("go")
            playing.set()
            await asyncio.Future()

    async def main():
        task = asyncio.create_task(call(playing := asyncio.Event()))
        await playing.wait()
        return task

    assert asyncio.run(main()).cancelled()
    stored = open_session(tmp_path / "calls.db")
    assert_sound(stored)
    assert summarize(stored).ended == "cancelled"
