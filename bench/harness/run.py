"""Runs a workload on a framework, and takes the figures."""

import asyncio
import gc
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.harness.call import Answer, Call, Reply
from bench.harness.workload import CHUNK_SAMPLES, REPLY_CHUNKS, Workload

SETTLE_S = 0.3
LAG_PROBE_S = 0.01
ANSWER_WITHIN_S = 30
# A reply lasts 5.12 s. It is whole if it lacks at most 20 ms this long after its question.
WHOLE_WITHIN_S = 6.5
WHOLE_BYTES = (REPLY_CHUNKS * 2 - 1) * CHUNK_SAMPLES


@dataclass
class Times:
    """Milliseconds, or None without a sample."""

    count: int
    p50: float | None = None
    p99: float | None = None
    max: float | None = None


@dataclass
class Outcome:
    """Stale frames, barges and replies are of the whole run; the rest of its measured part."""

    cpu_ms_per_call_s: float
    cpu_share: float
    rss_mib: float
    lag: Times
    first_audio: Times
    clear: Times
    mic_frames_per_call_s: float
    underruns: int
    barges: int
    stale: int
    stale_after_clear: int
    replies_due: int
    replies_missing: int


async def run(workload: Workload, answer: Answer, *, freeze: bool = False) -> Outcome:
    """`freeze` exempts all that exists once the calls are set up from garbage collection."""
    calls = [Call(workload, number) for number in range(len(workload.scripts))]
    peers = [await asyncio.wait_for(answer(call), ANSWER_WITHIN_S) for call in calls]
    await asyncio.sleep(SETTLE_S)
    if freeze:
        gc.collect()
        gc.freeze()
    began = calls[0].now()
    async with asyncio.TaskGroup() as group:
        users = [
            group.create_task(part(peer, began))
            for call, peer in zip(calls, peers, strict=True)
            for part in (call.talk, call.run_microphone)
        ]
        await asyncio.sleep(workload.warm_up_s)
        outcome = await _measure(workload, calls)
        for task in users:
            task.cancel()
    return outcome


async def _measure(workload: Workload, calls: list[Call]) -> Outcome:
    now = calls[0].now
    for call in calls:
        call.mic_frames = call.underruns = 0
    began, cpu_before = now(), time.process_time()
    lags = await _probe_loop(now, workload.measured_s)
    wall, cpu, rss_mib = now() - began, time.process_time() - cpu_before, _rss_mib()

    numbered = [item for call in calls for item in call.replies.items()]
    replies = [reply for _, reply in numbered]
    warm = [r for turn, r in numbered if turn > workload.warm_up_turns and r.asked_at >= began]
    due = [r for r in replies if r.barged_at is not None or r.asked_at < now() - WHOLE_WITHIN_S]
    return Outcome(
        cpu_ms_per_call_s=1000 * cpu / wall / len(calls),
        cpu_share=cpu / wall,
        rss_mib=rss_mib,
        lag=_times(lags),
        first_audio=_times([r.audible_at - r.asked_at for r in warm if r.audible_at is not None]),
        clear=_times([wait for r in replies if (wait := _clear_wait(r, began)) is not None]),
        mic_frames_per_call_s=sum(call.mic_frames for call in calls) / wall / len(calls),
        underruns=sum(call.underruns for call in calls),
        barges=sum(reply.barged_at is not None for reply in replies),
        stale=sum(call.stale for call in calls),
        stale_after_clear=sum(call.stale_after_clear for call in calls),
        replies_due=len(due),
        replies_missing=sum(map(_is_missing, due)),
    )


async def _probe_loop(now: Callable[[], float], seconds: float) -> list[float]:
    """By how much each of many short sleeps overran."""
    lags = []
    end = now() + seconds
    while (asleep := now()) < end:
        await asyncio.sleep(LAG_PROBE_S)
        lags.append(now() - asleep - LAG_PROBE_S)
    return lags


def _is_missing(reply: Reply) -> bool:
    """One that is barged in on must have begun, and any other must be whole."""
    return reply.bytes < WHOLE_BYTES if reply.barged_at is None else not reply.bytes


def _clear_wait(reply: Reply, since: float) -> float | None:
    """Only a reply that was audible when the user barged in has anything to clear."""
    if reply.audible_at is None or reply.barged_at is None or reply.cleared_at is None:
        return None
    counts = reply.barged_at >= max(reply.audible_at, since)
    return reply.cleared_at - reply.barged_at if counts else None


def _times(seconds: list[float]) -> Times:
    ms = sorted(1000 * value for value in seconds)
    if not ms:
        return Times(0)
    return Times(len(ms), ms[len(ms) // 2], ms[len(ms) * 99 // 100], ms[-1])


def _rss_mib() -> float:
    """Resident memory now, or its peak where there is no /proc: macOS gives that in bytes."""
    statm = Path("/proc/self/statm")
    if not statm.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return int(statm.read_text().split()[1]) * resource.getpagesize() / 2**20
