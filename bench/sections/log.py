"""Append and replay, beside the `eventsourcing` package."""

from collections.abc import Iterator
from statistics import median

from bench.processes import result, run_worker
from bench.trial import Row, Trial

# Enough for each to take about half a second.
THEIR_BATCHES = 20
APPEND_BATCHES = 400
DISPATCH_BATCHES = 50


def measure(trial: Trial) -> Iterator[Row]:
    runs = range(1 if trial.quick else 3)
    theirs = [_their_rates(trial) for _ in runs]
    their_append, their_replay = map(median, zip(*theirs, strict=True))

    append = median(_our_rate(trial, "append_rate", APPEND_BATCHES) for _ in runs)
    yield Row(
        "Append, events/s", {"ours": append, "eventsourcing": their_append}, "append", "higher"
    )
    dispatch = median(_our_rate(trial, "dispatch_rate", DISPATCH_BATCHES) for _ in runs)
    yield Row("Append through a session, events/s", {"ours": dispatch})

    for call, key in zip(trial.recorded_calls(), ("", "replay"), strict=True):
        replays = [run_worker("ours", "log", "replay_rate", call.db, 1) for _ in runs]
        rate = median(result(float, run) for run in replays)
        title = f"Replay of {call.minutes} min"
        yield Row(
            f"{title}, events/s", {"ours": rate, "eventsourcing": their_replay}, key, "higher"
        )
        yield Row(f"{title}, peak MiB", {"ours": max(run.peak_mib for run in replays)})


def _our_rate(trial: Trial, function: str, batches: int) -> float:
    return result(float, run_worker("ours", "log", function, trial.new_file(), batches))


def _their_rates(trial: Trial) -> tuple[float, float]:
    run = run_worker("eventsourcing", "eventsourcing", "rates", trial.new_file(), THEIR_BATCHES)
    return result(tuple[float, float], run)
