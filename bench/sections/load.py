"""CPU with 100 calls in one process."""

from collections.abc import Iterator

from bench.trial import FRAMEWORKS, Row, Trial, across

CALLS = 100


def measure(trial: Trial) -> Iterator[Row]:
    """Later rounds leave out all but those that the ratio is made of."""
    others = [*FRAMEWORKS[1:], "ours_iterating"]
    for _ in trial.rounds(5):
        yield from _round(trial, others)
        cpu = {peer: trial.loads[peer][CALLS].cpu_ms_per_call_s for peer in FRAMEWORKS[1:]}
        others = [min(cpu, key=cpu.__getitem__)]


def _round(trial: Trial, others: list[str]) -> Iterator[Row]:
    runs = {peer: trial.load(peer, CALLS) for peer in ("ours", "null")}
    replay_rate = trial.replay_rate
    runs |= {peer: trial.load(peer, CALLS) for peer in others}

    floor = runs["null"].cpu_ms_per_call_s
    yield across(runs, "Net CPU, ms per call-second", lambda r: r.cpu_ms_per_call_s - floor, "cpu")
    yield across(runs, "Gross CPU, % of a core", lambda run: 100 * run.cpu_share)
    yield across(runs, "Loop lag p99, ms", lambda run: run.lag.p99)
    yield across(runs, "Loop lag max, ms", lambda run: run.lag.max)
    yield across(runs, "Microphone frames per call-second", lambda run: run.mic_frames_per_call_s)
    yield from trial.judge(runs)
    yield Row("Replay of these calls, events/s", {"ours": replay_rate})
