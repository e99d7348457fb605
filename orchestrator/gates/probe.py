"""Sends an LLM a few real requests, each as a recorded call, and judges what comes back."""

import secrets
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Protocol, runtime_checkable

import anyio
from msgspec.structs import replace

from orchestrator.core.policy import Policy
from orchestrator.gates.evidence import read_sample, weigh
from orchestrator.gates.readiness import (
    NONCE,
    Agent,
    Conduct,
    Manifest,
    ProbeSettings,
    Report,
    Sample,
    decide,
)
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.loggable import diagnose
from orchestrator.runtime.ports import Llm
from orchestrator.runtime.session import Session
from turn_events.base import Event
from turn_events.decisions import PassText, TurnEnded
from turn_events.inputs import Admitted, Cue, Disconnected
from turn_events.log.store import Log

# An answer that still flows after this many timeouts is cut, and judged by what has come.
LONGEST_ANSWER_TIMEOUTS = 3


@runtime_checkable
class _Wrapper(Protocol):
    ungated: Llm
    settings: ProbeSettings


async def probe(llm: Llm, settings: ProbeSettings | None = None, log: Log | None = None) -> Report:
    """Send an LLM a few requests, and judge it. Its failures go in the report, and do not raise.

    The first request goes alone, and a failure ends the probe there. The others overlap, each
    with its own code. A streaming A2A agent gets one more, which is cancelled at its first text.
    With `log`, each request is a recorded call that holds the verdict as an `admitted` event.

    Cancelling it cancels the requests that are under way, and completes their logs.
    """
    if isinstance(llm, _Wrapper):
        llm, settings = llm.ungated, settings or llm.settings
    async with AsyncExitStack() as sessions:
        return await _Probe(llm, settings or ProbeSettings(), log, sessions).run()


class _Trial:
    """One request, in a conversation of its own."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.nonce = secrets.token_hex(4)
        self.events: list[Event] = []
        self.conduct = Conduct()
        session.subscribe(self.events.extend)


class _Probe:
    def __init__(
        self, llm: Llm, settings: ProbeSettings, log: Log | None, sessions: AsyncExitStack
    ) -> None:
        timeout = settings.budgets.timeout_ms
        self._bot = Bot(llm=llm, policy=Policy(chat_ms=timeout, stalled_ms=timeout, retries=0))
        self._agent = llm if isinstance(llm, Agent) else None
        self._timeout_s = timeout / 1000
        self._settings = settings
        self._log = log
        self._sessions = sessions
        self._trials: list[_Trial] = []

    async def run(self) -> Report:
        """The first sample goes alone, so that a broken agent gets just one request.

        The others overlap, which is when an agent mixes up its answers. The last is cancelled.
        """
        manifest, lost = await self._manifest()
        timed = [await self._open()]
        if lost:
            timed[0].session.append(lost)
        else:
            await self._ask(timed[0], TurnEnded)
        if self._sound(timed):
            timed += [await self._open() for _ in range(self._settings.samples - 1)]
            async with task_group() as group:
                for trial in timed[1:]:
                    group.start_soon(self._ask, trial, TurnEnded)
        if self._agent and self._sound(timed) and self._sample(timed[0]).second_text_ms:
            await self._ask(await self._open(), TurnEnded, PassText)
        return self._conclude(manifest, timed)

    async def _manifest(self) -> tuple[Manifest, Disconnected | None]:
        llm, lost = self._bot.llm, None
        manifest = Manifest(
            agent_id=str(getattr(llm, "model", "") or "the LLM"),
            declared_streaming=self._agent is None,
            protocol=str(getattr(llm, "name", "")),
        )
        try:
            if self._agent:
                with anyio.fail_after(self._timeout_s):
                    manifest = await self._agent.manifest()
        except TimeoutError:
            lost = Disconnected("timeout", "the agent's card did not come")
        except Exception as error:
            lost = Disconnected(*diagnose(error, "agent"))
        return replace(manifest, environment=self._settings.environment), lost

    async def _open(self) -> _Trial:
        trial = _Trial(Session(self._bot, log=self._log))
        await self._sessions.enter_async_context(trial.session)
        self._trials.append(trial)
        return trial

    async def _ask(self, trial: _Trial, *until: type[Event]) -> None:
        session = trial.session
        awaited = session.events(*until)
        session.append(Cue(self._settings.prompt.replace(NONCE, trial.nonce), as_user=True))
        with anyio.move_on_after(self._timeout_s * LONGEST_ANSWER_TIMEOUTS):
            await anext(awaited)
        if session.pending_turns:
            session.interrupt()
        if self._agent:
            trial.conduct = await self._agent.conduct(session.id)

    def _sample(self, trial: _Trial) -> Sample:
        foreign = [other.nonce for other in self._trials if other is not trial]
        return read_sample(trial.session.id, trial.events, foreign, trial.conduct.answer)

    def _sound(self, trials: Sequence[_Trial]) -> bool:
        return all(sample.correlated and not sample.error for sample in map(self._sample, trials))

    def _conclude(self, manifest: Manifest, timed: Sequence[_Trial]) -> Report:
        evidence = weigh(
            [self._sample(trial) for trial in timed],
            [trial.conduct for trial in self._trials],
            all(self._sample(trial).correlated for trial in self._trials[len(timed) :]),
        )
        budgets = self._settings.budgets
        admission, why = decide(manifest, evidence, budgets)
        for trial in self._trials:
            trial.session.append(Admitted(admission, why))
        return Report(
            admission=admission, reason=why, manifest=manifest, evidence=evidence, budgets=budgets
        )
