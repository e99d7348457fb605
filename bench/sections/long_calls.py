"""Four hours of each kind of call, recorded: an early half hour beside late ones."""

from collections.abc import Iterator

from bench.processes import result, run_worker
from bench.trial import Row, Trial
from bench.workers.long_call import KINDS, Stretch

MINUTES = 30


def measure(trial: Trial) -> Iterator[Row]:
    """The tables of recent requests and tool calls are full after a little over two hours."""
    count = 3 if trial.quick else 8
    for kind in KINDS:
        run = run_worker("ours", "long_call", "stretches", kind, trial.new_file(), MINUTES, count)
        stretches = result(list[Stretch], run)
        ends = {f"At {n * MINUTES / 60:g} h": stretches[n - 1] for n in (1, count - 2, count)}
        yield Row(f"{kind}: CPU per turn, ms", {at: it.turn_ms for at, it in ends.items()})
        yield Row(f"{kind}: held, KiB", {at: it.held_bytes / 1024 for at, it in ends.items()})
        yield Row(f"{kind}: history, KiB", {at: it.history_bytes / 1024 for at, it in ends.items()})
