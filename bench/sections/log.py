"""Append and replay, beside the `eventsourcing` package.

Both append text events to a SQLite file, and sync after each 1,000. Our replay reads a recorded
Gemini call, runs the core and compares every decision. Theirs rebuilds an aggregate that counts
characters, from 20,000 events.
"""

from collections.abc import Iterator

from bench.processes import result, run_worker
from bench.trial import Row, Trial

# Enough for each to take about half a second.
THEIR_BATCHES = 20
APPEND_BATCHES = 400
DISPATCH_BATCHES = 50


def measure(trial: Trial) -> Iterator[Row]:
    for _ in trial.rounds(7):
        yield from _round(trial)


def _round(trial: Trial) -> Iterator[Row]:
    calls = trial.recorded_calls()
    append = _our_rate(trial, "append_rate", APPEND_BATCHES)
    their_append, their_replay = _their_rates(trial)
    replays = [run_worker("ours", "log", "replay_rate", call.db, 1) for call in calls]
    dispatch = _our_rate(trial, "dispatch_rate", DISPATCH_BATCHES)

    appended: dict[str, float | None] = {"ours": append, "eventsourcing": their_append}
    yield Row("Append, events/s", appended, "append", "higher")
    yield Row("Append through a session, events/s", {"ours": dispatch})
    for call, run, key in zip(calls, replays, ("", "replay"), strict=True):
        title, rate = f"Replay of {call.minutes} min", result(float, run)
        yield Row(
            f"{title}, events/s", {"ours": rate, "eventsourcing": their_replay}, key, "higher"
        )
        yield Row(f"{title}, peak MiB", {"ours": run.peak_mib})


def _our_rate(trial: Trial, function: str, batches: int) -> float:
    return result(float, run_worker("ours", "log", function, trial.new_file(), batches))


def _their_rates(trial: Trial) -> tuple[float, float]:
    run = run_worker("eventsourcing", "eventsourcing", "rates", trial.new_file(), THEIR_BATCHES)
    return result(tuple[float, float], run)
