"""`rerun --all --recorded` on every core, from the start of its process to its exit."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.processes import PROGRAM, execute, progress, run_worker
from bench.trial import Row, Trial
from turn_events import list_sessions

BOT = "bench.workers.bookings:bot"
CALLS = 1000
SECONDS = 180
CALLS_PER_WORKER = 100
"""Few enough to be recorded within a process's deadline."""


def measure(trial: Trial) -> Iterator[Row]:
    count = CALLS // 10 if trial.quick else CALLS
    for calls, seconds in ((count, SECONDS), (1, SECONDS), (1, SECONDS * 10)):
        progress(f"  recording {calls} calls of {seconds} s")
        _record(db := trial.new_file(), calls, seconds)
        recorded = list_sessions(db)
        done = execute(PROGRAM, "rerun", db, "--bot", BOT, "--all", "--recorded")
        if f": {calls:,} same".encode() not in done.output:
            trial.failures.append(f"rerun against the same bot: {done.output.decode().strip()}")
        minutes = sum(it.duration_us for it in recorded) / 60e6 / calls
        events = sum(it.events for it in recorded) // calls
        title = f"{calls:,} × {minutes:.1f} min, {events:,} events each"
        yield Row(title, {"Seconds": done.seconds, "Peak MiB": done.peak_mib})


def _record(db: Path, calls: int, seconds: int) -> None:
    def record_from(first: int) -> None:
        end = min(first + CALLS_PER_WORKER, calls)
        run_worker("ours", "bookings", "record", db, first, end, seconds)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(record_from, range(0, calls, CALLS_PER_WORKER)))
