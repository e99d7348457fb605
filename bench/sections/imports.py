"""The time to import what a bot needs, in a new interpreter."""

from collections.abc import Iterator
from statistics import median

from bench.processes import result, run_worker
from bench.trial import FRAMEWORKS, Row, Trial


def measure(trial: Trial) -> Iterator[Row]:
    runs = 1 if trial.quick else 5
    yield Row("Import, s", {peer: _seconds(peer, runs) for peer in FRAMEWORKS}, "import")


def _seconds(peer: str, runs: int) -> float:
    """The first run compiles and warms the disk's cache, so it is left out."""
    module = f"bench.peers.{peer}"
    workers = [run_worker(peer, "__main__", "import_seconds", module) for _ in range(1 + runs)]
    return median(result(float, worker) for worker in workers[1:])
