"""One pass over the sections, and the runs that several of them share."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Literal, TypeVar

from msgspec import Struct

from bench.harness.run import Outcome
from bench.harness.workload import CYCLE_S
from bench.processes import progress, result, run_worker

T = TypeVar("T")

FRAMEWORKS = ("ours", "pipecat", "livekit")


class Row(Struct, frozen=True):
    """A figure for each contender. With a `key`, ours is compared with the better peer's."""

    title: str
    values: dict[str, float | None]
    key: str = ""
    better: Literal["lower", "higher"] = "lower"


class RecordedCall(Struct, frozen=True):
    minutes: int
    db: Path
    frame_log: Path
    events: int


class Trial:
    """`failures` says what we did wrong, which voids the figures."""

    def __init__(self, folder: Path, *, quick: bool) -> None:
        self.quick = quick
        self.failures: list[str] = []
        self.loads: dict[str, dict[int, Outcome]] = {}
        self.replay_rate = 0.0
        """Of the calls that we last recorded."""
        self._folder = folder
        self._numbers = count()
        self._recorded: list[RecordedCall] = []

    def rounds(self, count: int) -> range:
        """The contenders take turns in each round, so that a ratio's two sides meet like noise."""
        return range(1 if self.quick else count)

    def new_file(self, suffix: str = ".db") -> Path:
        return self._folder / f"{next(self._numbers)}{suffix}"

    def recorded_calls(self) -> list[RecordedCall]:
        """A call of the usual length, and one ten times as long."""
        if not self._recorded:
            usual = 1 if self.quick else 6
            self._recorded = [self._record(usual), self._record(10 * usual)]
        return self._recorded

    def load(self, peer: str, calls: int, cycles: int = 3) -> Outcome:
        """In three cycles, each call is barged in on once."""
        progress(f"  {peer}: {calls} calls")
        seconds = CYCLE_S * (1 if self.quick else cycles)
        outcome = self._converse(peer, calls, "load", calls, seconds)
        self.loads.setdefault(peer, {})[calls] = outcome
        return outcome

    def latency(self, peer: str, barges: int) -> Outcome:
        progress(f"  {peer}: {barges} barge-ins")
        return self._converse(peer, 1, "latency", barges)

    def judge(self, outcomes: dict[str, Outcome]) -> list[Row]:
        """Whether each did the work. A peer's faults are only shown."""
        for peer, outcome in outcomes.items():
            if peer not in FRAMEWORKS[1:] and outcome.replies_missing:
                self.failures.append(f"{peer}: {outcome.replies_missing} replies are missing")
        if stale := outcomes["ours"].stale:
            self.failures.append(f"ours: {stale} stale frames")
        return [
            across(outcomes, "Replies due", lambda run: run.replies_due),
            across(outcomes, "Replies missing", lambda run: run.replies_missing),
            across(outcomes, "Barge-ins", lambda run: run.barges),
            across(outcomes, "Stale frames", lambda run: run.stale),
            across(outcomes, "Stale frames after the clear", lambda run: run.stale_after_clear),
            across(outcomes, "Underruns", lambda run: run.underruns),
        ]

    def _converse(self, peer: str, calls: int, workload: str, *size: int) -> Outcome:
        db = self.new_file()
        outcome = result(Outcome, run_worker(peer, "calls", workload, peer, db, *size))
        if peer.startswith("ours"):
            self.replay_rate = result(float, run_worker(peer, "log", "replay_rate", db, calls))
            db.unlink()
        return outcome

    def _record(self, minutes: int) -> RecordedCall:
        progress(f"  recording a call of {minutes} min")
        db, frame_log = self.new_file(), self.new_file(".jsonl")
        events = result(int, run_worker("ours", "record", "record", db, frame_log, minutes))
        return RecordedCall(minutes, db, frame_log, events)


def across(
    outcomes: dict[str, T],
    title: str,
    figure: Callable[[T], float | None],
    key: str = "",
) -> Row:
    return Row(title, {peer: figure(outcome) for peer, outcome in outcomes.items()}, key)
