"""The load workload on a framework, with or without a recorder on each call."""

import asyncio
import os
from contextlib import AsyncExitStack
from importlib import import_module
from pathlib import Path

from bench.harness import workload
from bench.harness.run import Outcome, run
from turn_events import open_log


def load(peer: str, db: str, log: str, calls: str, seconds: str) -> Outcome:
    """`log` is "none", "shared" for one open log, or "own" for each call to open the file."""
    if hasattr(os, "sched_setaffinity"):  # Two cores differ in speed by more than a recorder costs.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    host = import_module(f"bench.peers.{peer}").host
    stack = AsyncExitStack()  # Never left: the calls are still running when the process ends.

    async def hosted() -> Outcome:
        shared = await stack.enter_async_context(open_log(db)) if log == "shared" else None
        async with host(Path(db), db if log == "own" else shared) as answer:
            return await run(workload.load(int(calls), float(seconds)), answer, freeze=True)

    return asyncio.new_event_loop().run_until_complete(hosted())
