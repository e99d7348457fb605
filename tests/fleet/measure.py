"""What a call costs each store, for docs/guides/deploying.md: python -m tests.fleet.measure

It runs in real time, because a block is what a call appended between two commits.
"""

import asyncio
import tempfile
import time
from pathlib import Path

import psutil

from bench.workers.record import REPLY, SCENE_S, _scene
from orchestrator import Bot, Session, open_log
from orchestrator.testing.gemini import SimulatedGemini
from tests.turn_events.postgres import running, sql
from turn_events import list_sessions

CALLS = 100
CALL_SECONDS = CALLS * SCENE_S


async def talk(place, audio):
    """The CPU time of the store's thread in this process."""

    async def call(log, number):
        await asyncio.sleep(number / CALLS)
        async with Session(Bot(realtime=SimulatedGemini([REPLY]).provider()), log=log) as session:
            await _scene(session)

    async with open_log(place, audio=audio) as log:
        before = time.process_time() - time.thread_time()
        await asyncio.gather(*[call(log, number) for number in range(CALLS)])
        return time.process_time() - time.thread_time() - before


def server_cpu(postmaster):
    return sum(sum(each.cpu_times()[:4]) for each in [postmaster, *postmaster.children()])


def in_sqlite(audio):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "calls.db")
        cpu = asyncio.run(talk(path, audio))
        events = sum(info.events for info in list_sessions(path))
        show("SQLite", audio, {"events": events, "thread ms": cpu * 1000}, file=path.stat().st_size)


def in_postgres(server, audio):
    url = server.new_database()
    sql(url, "ALTER SYSTEM SET fsync = on")
    sql(url, "SELECT pg_reload_conf()")
    postmaster = psutil.Process(server.pid)
    [(position,)], before = sql(url, "SELECT pg_current_wal_lsn()"), server_cpu(postmaster)
    cpu = asyncio.run(talk(url, audio))
    rates = {"thread ms": cpu * 1000, "server ms": (server_cpu(postmaster) - before) * 1000}
    [(rates["blocks"], tables, wal)] = sql(
        url,
        f"""SELECT (SELECT count(*) FROM turn_events.blocks), sum(pg_total_relation_size(oid)),
            pg_current_wal_lsn() - '{position}'
        FROM pg_class WHERE relnamespace = 'turn_events'::regnamespace AND relkind = 'r'""",
    )
    show("PostgreSQL", audio, rates, tables=tables, WAL=wal)


def show(store, audio, rates, **sizes):
    figures = [f"{name} {total / CALL_SECONDS:.3g}/call-s" for name, total in rates.items()]
    for name, size in sizes.items():
        figures.append(f"{name} {int(size) * 3600 / CALL_SECONDS / 1e6:.1f} MB/call-hour")
    print(f"{store}, {'with' if audio else 'no'} audio: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    with running() as postgres:
        for audio in (False, True):
            in_sqlite(audio)
            in_postgres(postgres, audio)
