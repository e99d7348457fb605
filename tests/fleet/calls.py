"""Short calls with a simulated Gemini server, each with timings of its own."""

import asyncio
import sqlite3
from contextlib import closing

from orchestrator import Bot, Session, open_log
from orchestrator.testing.clock import run_virtual
from orchestrator.testing.gemini import Reply, SimulatedGemini
from turn_events import list_sessions


def record_calls(place, count):
    """Returns their ids."""

    async def call(log, number):
        provider = SimulatedGemini([Reply("A shot.", audio_ms=100 + number % 300)]).provider()
        async with Session(Bot(realtime=provider), log=log) as session:
            turn = session.cue("Describe")
            await asyncio.sleep(number % 11 / 5)
            if number % 3 == 0:
                session.flush_scene()
            await turn.finished()

    async def record():
        async with open_log(place) as log:
            for first in range(0, count, 100):
                await asyncio.gather(*[call(log, n) for n in range(first, min(first + 100, count))])

    run_virtual(record())
    return [info.id for info in list_sessions(place)]


def damage(path, session):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(
            """UPDATE blocks SET events = zeroblob(1)
            WHERE session = (SELECT key FROM sessions WHERE id = ?)""",
            [session],
        )
