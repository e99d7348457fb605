"""Resident memory for each added call: the slope from 10 calls to 50, at the end of the load."""

from collections.abc import Iterator

from bench.trial import FRAMEWORKS, Row, Trial, across

FEW, MANY = 10, 50


def measure(trial: Trial) -> Iterator[Row]:
    few = {peer: trial.load(peer, FEW) for peer in FRAMEWORKS}
    many = {peer: trial.load(peer, MANY) for peer in FRAMEWORKS}
    slopes = {peer: (many[peer].rss_mib - few[peer].rss_mib) / (MANY - FEW) for peer in FRAMEWORKS}
    yield Row("RSS per added call, MiB", dict(slopes), "memory")
    yield across(few, f"RSS with {FEW} calls, MiB", lambda run: run.rss_mib)
