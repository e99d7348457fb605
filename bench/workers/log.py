"""Our log's rates, in events each second."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from bench.workers.batches import BATCH, TOKEN
from orchestrator import Bot, Session, open_log
from orchestrator.analysis.replay import replay
from turn_events import Log, TextChunk, Traits, list_sessions, open_sessions


def append_rate(db: str, batches: str) -> float:
    """Each batch is synced to disk before the next begins, as it is in `eventsourcing`."""

    async def write(log: Log) -> None:
        start = Bot().first_event()
        start.seq = start.t = 0
        recording = log.record(start.session, print)
        recording.append(start, ())
        for first in range(1, int(batches) * BATCH, BATCH):
            for seq in range(first, first + BATCH):
                recording.append(TextChunk(TOKEN, 1, seq=seq, t=seq), ())
            await recording.sync()

    return asyncio.run(_stored_rate(db, write))


def dispatch_rate(db: str, batches: str) -> float:
    """Each batch is a turn's transcript. Both its inputs and their decisions count as events."""

    async def write(log: Log) -> None:
        async with Session(Bot(traits=Traits(has_ids=True, can_cancel=True)), log=log) as session:
            for request in range(1, int(batches) + 1):
                turn = session.cue("Go on")
                for _ in range(BATCH):
                    session.append(TextChunk(TOKEN, request))
                session.flush_scene()
                if (await turn.finished()).text != (TOKEN * BATCH).strip():
                    raise SystemExit(f"turn {request} did not get its text")
                await asyncio.sleep(0)

    return asyncio.run(_stored_rate(db, write))


def replay_rate(db: str, calls: str) -> float:
    """It fails unless the file holds that many whole calls, and each replays as identical."""
    began = time.perf_counter()
    events = 0
    for session in open_sessions(db):
        result = replay(session)
        if not result.identical:
            raise SystemExit(f"a recorded call does not replay: {result.divergence}")
        events += result.events
    seconds = time.perf_counter() - began
    if (whole := sum(info.ended for info in list_sessions(db))) != int(calls):
        raise SystemExit(f"{whole} of {calls} calls were recorded to their end")
    return events / seconds


async def _stored_rate(db: str, write: Callable[[Log], Awaitable[None]]) -> float:
    async with open_log(db) as log:
        began = time.perf_counter()
        await write(log)
        seconds = time.perf_counter() - began
    return list_sessions(db)[0].events / seconds
