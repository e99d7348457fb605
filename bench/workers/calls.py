"""The workloads of calls, on the framework that a module of `bench.peers` sets up."""

import asyncio
from importlib import import_module
from pathlib import Path

from bench.harness import workload
from bench.harness.run import Outcome, run


def load(peer: str, db: str, calls: str, seconds: str) -> Outcome:
    return _run(peer, db, workload.load(int(calls), float(seconds)))


def latency(peer: str, db: str, barges: str) -> Outcome:
    return _run(peer, db, workload.latency(int(barges)))


def _run(peer: str, db: str, work: workload.Workload) -> Outcome:
    host = import_module(f"bench.peers.{peer}").host

    async def hosted() -> Outcome:
        async with host(Path(db)) as answer:
            return await run(work, answer, freeze=True)

    # Not `asyncio.run`, which would wait for every task that a peer has left.
    return asyncio.new_event_loop().run_until_complete(hosted())
