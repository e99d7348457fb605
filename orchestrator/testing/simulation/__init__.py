"""Seeded calls with faults, through the real `Session`, judged against what really happened."""

import asyncio
from collections.abc import Iterator
from itertools import chain
from math import inf
from random import Random

from msgspec import Struct

from orchestrator.analysis.check import check
from orchestrator.ledger.history import Message
from orchestrator.runtime.session import Session
from orchestrator.testing.clock import VirtualLoop, run_virtual
from orchestrator.testing.memory_log import MemoryCall
from orchestrator.testing.simulation.audit import audit
from orchestrator.testing.simulation.cascade import CascadeCall
from orchestrator.testing.simulation.driver import FINISH_S, Driver
from orchestrator.testing.simulation.judge import judge
from orchestrator.testing.simulation.kinds import GeminiCall, Kind, OpenAICall
from orchestrator.testing.simulation.limits import Problem
from orchestrator.testing.simulation.owed import judge_for_the_caller
from orchestrator.testing.simulation.tools import TRUTH
from orchestrator.testing.simulation.truth import Truth

__all__ = ["Problem", "Result", "simulate_call", "simulate_one", "simulate_sessions"]

KINDS: dict[str, type[Kind]] = {"gemini": GeminiCall, "openai": OpenAICall, "cascade": CascadeCall}

RESTART_S = 0.5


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
    return simulate_sessions(seed)[0]


def simulate_call(seed: int) -> tuple[Result, MemoryCall]:
    """A seed's result, and its log.

    Of a call that a second session resumed, that is the second's, unless the first's has a fault.
    """
    result, logs = simulate_sessions(seed)
    return result, logs[0] if result.problems and any(_faults_of(logs[0])) else logs[-1]


def simulate_sessions(seed: int) -> tuple[Result, list[MemoryCall]]:
    """A seed's result, and the log of each of its sessions: two, if the call was resumed."""
    kind = list(KINDS)[seed % len(KINDS)]
    truth, problems = run_virtual(_call(seed, KINDS[kind]))
    judged = [*judge(truth), *(() if problems else judge_for_the_caller(truth))]
    excused = [it for it in judged if truth.limits.excuses(it)]
    problems += [problem for problem in judged if problem not in excused]
    problems += chain.from_iterable(map(_faults_of, truth.logs))
    events = sum(len(log.events) for log in truth.logs)
    return Result(seed, kind, events, (*problems,), truth.limits.passed, (*excused,)), truth.logs


def _faults_of(log: MemoryCall) -> Iterator[Problem]:
    for finding in check(log):
        if finding.severity == "violation":
            yield Problem(finding.kind, f"Turn {finding.turn}: {finding.message}")
    yield from (Problem(*found) for found in audit(log.start, log.events))


async def _call(seed: int, kind_of_bot: type[Kind]) -> tuple[Truth, list[Problem]]:
    loop, random = asyncio.get_running_loop(), Random(seed)
    assert isinstance(loop, VirtualLoop)
    loop.isolate()
    truth = Truth(random, kind_of_bot.policy(random))
    TRUTH.set(truth)
    kind = kind_of_bot(truth)
    try:
        past = await _session(kind, None, to_the_end=False) if truth.chance(0.12) else None
        if truth.hung_up == inf:
            await _session(kind, past, to_the_end=True)
    except TimeoutError:
        return truth, [Problem("stuck", f"The call was not over after {FINISH_S} s.")]
    except Exception as error:
        return truth, [Problem("crash", f"The session raised {error!r}.")]
    return truth, []


class _Past(Struct, frozen=True):
    """What a session left, and the messages of these roles that the next must begin with."""

    log: MemoryCall
    roles: tuple[str, ...]
    history: list[Message]


async def _session(kind: Kind, past: _Past | None, *, to_the_end: bool) -> _Past:
    if past:
        await asyncio.sleep(RESTART_S)
    truth, began = kind.truth, kind.truth.now()
    kind.restart()
    truth.in_text.set(began, False)
    truth.lost = inf
    session = Session(kind.bot, speaker=truth.speaker, log=truth, resume=past.log if past else None)
    session.id = truth.random.randbytes(16).hex()  # It is in the log, and in actions' keys.
    session.subscribe(truth.watch)
    truth.say = session.say
    async with session:
        if past:
            owed, kept = _texts(past.history, past.roles), _texts(session.history, past.roles)
            truth.handovers.append((began, owed, kept))
        await Driver(kind, session).run(to_the_end=to_the_end)
        outages = len(truth.outages)
        # All that a killed process would leave. How much of its last reply was heard is in doubt.
        killed = _Past(MemoryCall(truth.logs[-1].events), ("user", "system"), session.history)
    del truth.outages[outages:]  # Leaving the call closes its connection, and excuses nothing.
    truth.ends.append(truth.now())
    truth.dead_lines.append((min(truth.lost, truth.hung_up), truth.now()))
    said = " ".join(_texts(session.history, ("assistant",)))
    truth.histories.append((truth.now(), said))
    truth.last_histories.append((began, truth.now(), said))
    truth.conversations.append((truth.now(), " ".join(it.text for it in session.history)))
    closed = _Past(truth.logs[-1], ("user", "system", "assistant"), session.history)
    return killed if truth.chance(0.6) else closed


def _texts(history: list[Message], roles: tuple[str, ...]) -> list[str]:
    return [message.text for message in history if message.role in roles]
