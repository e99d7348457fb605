import asyncio
from types import SimpleNamespace

import pytest

from bench.harness import workload
from bench.harness.run import run
from bench.peers import null, ours, ours_iterating
from bench.report import markdown, summarize
from bench.sections import ladder
from bench.trial import Row, Trial
from bench.workers.log import replay_rate
from turn_events import list_sessions

BARGES = 6


class KeepsTalking(null.NullPeer):
    async def speech_started(self):
        self.call.clear()


class ClearsLate(null.NullPeer):
    async def speech_started(self):
        await asyncio.sleep(0.04)
        await super().speech_started()


class SaysNothing(null.NullPeer):
    async def final(self, text):
        pass


async def run_on(kind, work):
    async def answer(call):
        return kind(call)

    return await run(work, answer)


async def test_frames_after_the_clear_are_stale():
    outcome = await run_on(KeepsTalking, workload.latency(BARGES))
    assert outcome.stale == outcome.stale_after_clear >= BARGES


async def test_frames_between_the_barge_and_the_clear_are_stale():
    outcome = await run_on(ClearsLate, workload.latency(BARGES))
    assert (outcome.stale, outcome.stale_after_clear) == (BARGES, 0)
    assert outcome.clear.p50 == pytest.approx(40)


async def test_missing_replies_fail_the_benchmark(tmp_path):
    outcome = await run_on(SaysNothing, workload.load(3, 8))
    assert outcome.replies_missing == outcome.replies_due > 0
    trial = Trial(tmp_path, quick=True)
    trial.judge({"ours": outcome, "pipecat": outcome})
    assert trial.failures == [f"ours: {outcome.replies_due} replies are missing"]


@pytest.mark.parametrize("peer", [ours, ours_iterating])
@pytest.mark.parametrize("work", [workload.latency(BARGES), workload.load(3, 8)])
async def test_we_do_all_the_work_with_no_stale_frame(peer, work, tmp_path):
    db = tmp_path / "calls.db"
    async with peer.host(db) as answer:
        outcome = await run(work, answer)
    assert min(outcome.barges, outcome.clear.count, outcome.replies_due) > 0
    assert (outcome.stale, outcome.replies_missing, outcome.underruns) == (0, 0, 0)
    assert outcome.mic_frames_per_call_s == pytest.approx(50, abs=1)
    calls = len(work.scripts)
    assert len(list_sessions(db)) == calls
    with pytest.raises(SystemExit, match=f"{calls} of 9 calls"):
        replay_rate(db, 9)


def test_a_ratio_is_against_the_better_peer():
    def trial(cpu):
        return {
            "calls": [
                Row("CPU", {"ours": cpu, "pipecat": 20, "livekit": 6, "null": 0.1}, "cpu"),
                Row("Calls", {"ours": 600, "pipecat": 50, "livekit": 150}, "calls", "higher"),
                Row("Memory", {"ours": -0.01, "pipecat": 0.4}, "memory"),
            ]
        }

    report = summarize([trial(1), trial(3), trial(2)], [], "")
    assert report.ratios == {"cpu": 3, "calls": 4}
    assert "**3 (2 to 6)** `cpu`" in markdown(report)


def test_rounds_give_a_spread_though_a_peer_sits_some_out():
    rounds = [{"ours": 1, "pipecat": 20, "livekit": 6}, {"ours": 2, "livekit": 8}]
    report = summarize([{"calls": [Row("CPU", it, "cpu") for it in rounds]}], [], "")
    assert (report.ratios, report.spread) == ({"cpu": 5}, {"cpu": (4, 6)})
    assert report.sections["calls"][0].values["pipecat"].median == 20


def test_the_ladder_finds_each_limit_in_a_few_runs(tmp_path):
    limits = {"ours": 560, "pipecat": 5, "livekit": 150}

    class Modelled(Trial):
        def load(self, peer, calls, cycles):
            share = calls / limits[peer]
            lag = SimpleNamespace(p99=1 if share <= 1 else 50)
            outcome = SimpleNamespace(cpu_share=share, lag=lag, underruns=0, replies_missing=0)
            self.loads[peer][calls] = outcome

    trial = Modelled(tmp_path, quick=False)
    held, broke = ladder.measure(trial)
    assert held.values == {"ours": 525, "pipecat": None, "livekit": 150}
    assert broke.values == {"ours": 600, "pipecat": 10, "livekit": 200}
    assert max(map(len, trial.loads.values())) <= 5
