"""How soon one call's reply starts, and how soon it stops, with services that never wait.

First audio runs from the ASR's final to the speaker's first write, leaving out the first 5 turns.
Clear runs from the ASR's start of speech to the speaker's clear.
"""

from collections.abc import Iterator

from bench.trial import FRAMEWORKS, Row, Trial, across


def measure(trial: Trial) -> Iterator[Row]:
    barges = 30 if trial.quick else 204
    for later in trial.rounds(3):
        peers = FRAMEWORKS if later else (*FRAMEWORKS, "null")
        runs = {peer: trial.latency(peer, barges) for peer in peers}
        yield across(runs, "First audio p50, ms", lambda run: run.first_audio.p50, "first_audio")
        yield across(runs, "First audio p99, ms", lambda run: run.first_audio.p99)
        yield across(runs, "Clear p50, ms", lambda run: run.clear.p50, "clear")
        yield across(runs, "Clear p99, ms", lambda run: run.clear.p99)
        yield across(runs, "Clears timed", lambda run: run.clear.count)
        yield from trial.judge(runs)
