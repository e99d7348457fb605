"""The most calls with a p99 loop lag under 20 ms, no underrun and no missing reply."""

from collections.abc import Iterator

from bench.harness.run import Outcome
from bench.trial import FRAMEWORKS, Row, Trial

RUNGS = (10, 25, 50, 75, 100, 125, 150, 200, 250, 300, 375, 450, 525, 600, 800, 1000, 1500, 2000)
FIRST_RUNG = 100
MAX_LAG_MS = 20
# Calls cost less each as the loop fills, so a process carries a little more than its CPU suggests.
HEADROOM = 1.1


def measure(trial: Trial) -> Iterator[Row]:
    if trial.quick:
        return  # A ladder climbed in part says nothing.
    bounds = {peer: _climb(trial, peer) for peer in FRAMEWORKS}
    yield Row("Most calls carried", {peer: b[0] for peer, b in bounds.items()}, "calls", "higher")
    yield Row("Fewest calls not carried", {peer: b[1] for peer, b in bounds.items()})


def _climb(trial: Trial, peer: str) -> tuple[int | None, int | None]:
    """Close in between a rung that held and one that did not. Earlier sections' runs count."""
    tried = trial.loads.setdefault(peer, {})
    while True:
        held = max((calls for calls, run in tried.items() if _holds(run)), default=0)
        broke = min((calls for calls in tried if calls > held), default=None)
        untried = [calls for calls in RUNGS if held < calls and (broke is None or calls < broke)]
        if not untried:
            return held or None, broke
        aim = HEADROOM * held / tried[held].cpu_share if held else FIRST_RUNG
        trial.load(peer, _nearest(untried, aim if broke is None else (held + broke) / 2), cycles=1)


def _nearest(rungs: list[int], aim: float) -> int:
    return min(rungs, key=lambda calls: abs(calls - aim))


def _holds(run: Outcome) -> bool:
    lag = run.lag.p99
    return lag is not None and lag < MAX_LAG_MS and not run.underruns and not run.replies_missing
