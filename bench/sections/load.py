"""CPU with 100 calls in one process: that of all threads, less the harness's with no framework.

Each call has a turn every 8 s, and every third is barged in on. It measures 24 s, after 9 s of
warm-up. Endpointing delays are zero for all, and the peers' turn models and tracing are off.

- A stale frame is written after the user barged in, even if the framework has not yet been told.
- An underrun is a write in mid-reply that comes over 5 ms after the speaker ran dry.
- A missing reply is not whole after 6.5 s, or had not begun when it was barged in on.
- Loop lag is how far a repeated 10 ms sleep overruns.
"""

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
