"""The CPU that a recorder adds to its host."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.harness.run import Outcome
from bench.harness.workload import CYCLE_S
from bench.processes import peer_python, progress, result, run_worker
from bench.trial import Row, Trial
from orchestrator.analysis.stats import gather
from turn_events import open_sessions

# About a quarter of a core each.
CALLS = {"pipecat": 10, "livekit": 40}
LOGS = {"shared": "one log for all calls", "own": "each call opens the file"}


def measure(trial: Trial) -> Iterator[Row]:
    for log, title in LOGS.items():
        pairs = {peer: _pair(trial, peer, log) for peer in CALLS}
        bare = {peer: pair[0] for peer, pair in pairs.items()}
        added = {peer: 100 * (cpu / alone - 1) for peer, (alone, cpu) in pairs.items()}
        yield Row(f"CPU without a recorder, ms per call-second ({log})", {**bare})
        yield Row(f"Added by the recorder, %: {title}", {**added})


def _pair(trial: Trial, peer: str, log: str) -> tuple[float, float]:
    """Without and with a recorder, at once and on one core, so that drift cancels."""
    progress(f"  {peer}: {CALLS[peer]} calls, {LOGS[log]}")
    db, seconds = trial.new_file(), CYCLE_S * (1 if trial.quick else 3)
    peer_python(peer)

    def load(kind: str) -> Outcome:
        return result(
            Outcome, run_worker(peer, "recorders", "load", peer, db, kind, CALLS[peer], seconds)
        )

    with ThreadPoolExecutor(2) as pool:
        alone, recorded = pool.map(load, ("none", log))
    _judge(trial, peer, db, recorded)
    return alone.cpu_ms_per_call_s, recorded.cpu_ms_per_call_s


def _judge(trial: Trial, peer: str, db: Path, run: Outcome) -> None:
    stored = gather(open_sessions(db))
    if stored.calls != CALLS[peer] or stored.turns < run.replies_due:
        kept = f"{stored.calls} calls and {stored.turns} turns"
        trial.failures.append(f"{peer}'s recorder: only {kept} were stored")
