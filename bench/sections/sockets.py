"""Our CPU with a realtime provider on a loopback WebSocket, whose server is another process."""

import asyncio
import sys
import time
from collections.abc import Iterator
from itertools import count

from bench.processes import server_process
from bench.trial import Row, Trial
from bench.workers.record import REPLY
from orchestrator import Bot, Session, open_log
from orchestrator.providers.gemini import Gemini
from orchestrator.providers.openai.realtime import OpenAIRealtime
from orchestrator.testing import gemini, openai_realtime
from turn_events import Log

SIZES = (5, 50)
CYCLE_S = 3
REPLY_MS = 1800
FRAME_S = 0.02


def measure(trial: Trial) -> Iterator[Row]:
    for name, audio in (("Gemini Live", False), ("OpenAI Realtime", False), ("Gemini Live", True)):
        with server_process(__name__, name) as url:
            kind = Gemini if name == "Gemini Live" else OpenAIRealtime
            bot = Bot(realtime=kind("simulated", url=url))
            costs = {f"{n} calls": asyncio.run(_load(trial, bot, n, audio)) for n in SIZES}
        yield Row(f"{name}{', audio stored' * audio}: ms per call-second", dict(costs))


async def keep_asking(session: Session, offset: float, outcomes: list[str | None]) -> None:
    """A cue in each cycle, `offset` of the way through it."""
    clock = asyncio.get_running_loop().time
    began = clock()
    for cycle in count():
        await asyncio.sleep(began + (cycle + offset) * CYCLE_S - clock())
        outcomes.append((await session.cue("Describe the attack").finished()).outcome)


async def cpu_per_call_second(trial: Trial, outcomes: list[str | None], calls: int) -> float:
    """In ms, of all threads, in the second cycle. By then each call must have had a whole reply."""
    await asyncio.sleep(CYCLE_S)
    cpu, wall = time.process_time(), time.perf_counter()
    await asyncio.sleep(CYCLE_S)
    cost = (time.process_time() - cpu) * 1000 / (time.perf_counter() - wall) / calls
    if len(outcomes) < calls or set(outcomes) != {"completed"}:
        whole = outcomes.count("completed")
        trial.failures.append(f"{calls} calls on sockets: {whole} of {len(outcomes)} replies whole")
    return cost


async def _load(trial: Trial, bot: Bot, calls: int, audio: bool) -> float:
    outcomes: list[str | None] = []
    async with open_log(trial.new_file(), audio=audio) as log, asyncio.TaskGroup() as group:
        tasks = [group.create_task(_call(bot, log, n / calls, outcomes)) for n in range(calls)]
        cost = await cpu_per_call_second(trial, outcomes, calls)
        for task in tasks:
            task.cancel()
    return cost


async def _call(bot: Bot, log: Log, offset: float, outcomes: list[str | None]) -> None:
    frame, clock = bytes(round(bot.input_rate * FRAME_S) * 2), asyncio.get_running_loop().time
    async with Session(bot, log=log) as session, asyncio.TaskGroup() as group:
        group.create_task(keep_asking(session, offset, outcomes))
        began = clock()
        for number in count():
            await asyncio.sleep(began + number * FRAME_S - clock())
            session.hear(frame)


async def _serve(name: str) -> None:
    server = (
        gemini.SimulatedGemini([gemini.Reply(REPLY.text, REPLY_MS)])
        if name == "Gemini Live"
        else openai_realtime.SimulatedRealtime([openai_realtime.Reply(REPLY.text, REPLY_MS)])
    )
    async with server.serve() as url:
        print(url, flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1]))
