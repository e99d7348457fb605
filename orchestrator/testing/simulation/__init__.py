"""Seeded calls with faults, through the real `Session`, judged against what really happened."""

from random import Random

from msgspec import Struct

from orchestrator.analysis.check import check
from orchestrator.analysis.replay import replay
from orchestrator.runtime.session import Session
from orchestrator.testing.clock import run_virtual
from orchestrator.testing.memory_log import MemoryCall
from orchestrator.testing.simulation.driver import FINISH_S, Driver
from orchestrator.testing.simulation.judge import Problem, judge
from orchestrator.testing.simulation.kinds import KINDS
from orchestrator.testing.simulation.tools import TRUTH
from orchestrator.testing.simulation.truth import Truth

__all__ = ["Problem", "Result", "simulate_call", "simulate_one"]

# All that a fault past a threshold can excuse: output that was put down to the wrong turn.
_MISATTRIBUTION = ("stale_audio", "lost_audio", "mixed", "stale_tool", "unheard_text")


class Result(Struct, frozen=True):
    """`past_limit` names the threshold that a fault was made to pass, and `excused` its harm."""

    seed: int
    kind: str
    events: int
    problems: tuple[Problem, ...]
    past_limit: str
    excused: tuple[Problem, ...]


def simulate_one(seed: int) -> Result:
    """It depends on the seed alone, so any pool of processes can map it."""
    return simulate_call(seed)[0]


def simulate_call(seed: int) -> tuple[Result, MemoryCall]:
    """A seed's result, and its log."""
    kind = list(KINDS)[seed % len(KINDS)]
    truth, problems = run_virtual(_call(seed, kind))
    judged = list(judge(truth))
    excused = [it for it in judged if truth.limits.passed and it.kind in _MISATTRIBUTION]
    problems += [problem for problem in judged if problem not in excused]
    for finding in check(truth.stored):
        if finding.severity == "violation":
            problems.append(Problem(finding.kind, f"Turn {finding.turn}: {finding.message}"))
    if divergence := replay(truth.stored).divergence:
        problems.append(Problem("divergence", f"Event {divergence.seq}: {divergence.problem}."))
    events = len(truth.stored.events)
    return Result(seed, kind, events, (*problems,), truth.limits.passed, (*excused,)), truth.stored


async def _call(seed: int, name: str) -> tuple[Truth, list[Problem]]:
    truth = Truth(Random(seed))
    TRUTH.set(truth)
    kind = KINDS[name](truth)
    try:
        async with Session(kind.bot, speaker=truth.speaker, log=truth) as session:
            await Driver(kind, session).run()
            outages = len(truth.outages)
    except TimeoutError:
        return truth, [Problem("stuck", f"The call was not over after {FINISH_S} s.")]
    except Exception as error:
        return truth, [Problem("crash", f"The session raised {error!r}.")]
    del truth.outages[outages:]  # Leaving the call closes its connection, and excuses nothing.
    said = " ".join(message.text for message in session.history if message.role == "assistant")
    truth.histories.append((truth.now(), said))
    return truth, []
