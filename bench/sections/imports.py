"""The time to import what a bot needs, in a new interpreter."""

from collections.abc import Iterator

from bench.processes import result, run_worker
from bench.trial import FRAMEWORKS, Row, Trial


def measure(trial: Trial) -> Iterator[Row]:
    for peer in FRAMEWORKS:
        _seconds(peer)  # The first run compiles, and warms the disk's cache.
    for _ in trial.rounds(5):
        yield Row("Import, s", {peer: _seconds(peer) for peer in FRAMEWORKS}, "import")


def _seconds(peer: str) -> float:
    return result(float, run_worker(peer, "__main__", "import_seconds", f"bench.peers.{peer}"))
