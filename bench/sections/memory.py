"""Resident memory for each added call."""

from collections.abc import Iterator

from bench.harness.workload import CYCLE_S
from bench.trial import FRAMEWORKS, Row, Trial, across

FEW, MANY = 10, 50


def measure(trial: Trial) -> Iterator[Row]:
    seconds = 1 if trial.quick else CYCLE_S
    few = {peer: trial.load(peer, FEW, seconds) for peer in FRAMEWORKS}
    many = {peer: trial.load(peer, MANY, seconds) for peer in FRAMEWORKS}
    slopes = {peer: (many[peer].rss_mib - few[peer].rss_mib) / (MANY - FEW) for peer in FRAMEWORKS}
    yield Row("RSS per added call, MiB", dict(slopes), "memory")
    yield across(few, f"RSS with {FEW} calls, MiB", lambda run: run.rss_mib)
