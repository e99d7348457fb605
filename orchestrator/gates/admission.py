"""An LLM behind the readiness gate: a stored verdict, kept fresh in the background."""

import asyncio
import logging
import math
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Self

import anyio

from orchestrator.errors import ServiceError
from orchestrator.gates.probe import probe
from orchestrator.gates.readiness import EXPLANATIONS, Pingable, ProbeSettings, Report, Why
from orchestrator.runtime.ports import Llm, LlmOutput, Request, Tagged
from orchestrator.runtime.tasks import close_stream
from turn_events.base import Admission
from turn_events.inputs import Admitted, ToolCall
from turn_events.log.store import Log
from turn_events.shield import shielded

logger = logging.getLogger("orchestrator")

RENEW_AT = 0.8
FIRST_RETRY_S = 10.0
# A request that ends well within this time of a failure shows that the agent is not down.
DOUBT_S = 1.0

# Verdicts that end when the agent is back, and that a probe reaches with one request.
_OUTAGES: tuple[Why, ...] = ("unreachable", "failed", "first_event_timeout", "stalled")


class Gate:
    """Wraps an LLM, and probes it in the background while a session or `async with` holds it.

    Entering waits for the first probe ever, and for no other. Probes are recorded in `log`, and a
    verdict other than `VOICE_READY` is a warning of the `orchestrator` logger. An entry that is
    cancelled is undone. Leaving waits for a probe to stop, even when cancelled.

    It renews `VOICE_READY` at 80% of `valid_ms`. After any other verdict it probes in 10 s, and
    doubles that wait while the admission stays the same. Trouble in a call brings a probe forward,
    though never to within 10 s of the last:

    - An `auth` or `connection` failure starts one at once.
    - Another failure, an empty answer, or a request given up after a silence longer than both
      budgets together starts one in 1 s, unless a request ends well meanwhile.

    Output for another request makes the LLM `BLOCKED` until a probe, which comes within 10 s.
    """

    def __init__(
        self, llm: Llm, settings: ProbeSettings | None = None, *, log: Log | None = None
    ) -> None:
        self.ungated = llm
        self.settings = settings or ProbeSettings()
        self.log = log
        self.report: Report | None = None
        """The latest probe's."""
        self._verdict: tuple[Admission, Why] = ("BLOCKED", "not_probed")
        self._expires = self._due = self._probed = -math.inf
        self._doubted = math.inf
        """When to probe because of a request that went wrong, unless one goes well first."""
        self._retry_s = FIRST_RETRY_S
        self._users = 0
        self._renewing: asyncio.Task[None] | None = None
        self._pause: anyio.CancelScope | None = None

    @property
    def name(self) -> str:
        return str(getattr(self.ungated, "name", ""))

    @property
    def model(self) -> str:
        return str(getattr(self.ungated, "model", ""))

    @cached_property
    def acts_alone(self) -> bool | None:
        """None if the LLM does not say."""
        return getattr(self.ungated, "acts_alone", None)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.ungated!r})"

    def admitted(self) -> Admitted:
        """The verdict in force. It never waits for a probe."""
        return Admitted(*self._in_force())

    def reconfigure(self, settings: ProbeSettings) -> None:
        """Probe again now. Until that is done the old verdict counts as expired."""
        self.settings = settings
        self._expires = -math.inf
        self._probe_by(-math.inf)

    async def __call__(self, request: Request) -> AsyncGenerator[LlmOutput]:
        """The LLM's own stream. It raises `ServiceError` if the verdict is `BLOCKED`."""
        admission, why = self._in_force()
        if admission == "BLOCKED":
            raise ServiceError("service", f"{self.model} is BLOCKED: {EXPLANATIONS[why]}")
        stream, spoke, silent_since = self.ungated(request), False, _now()
        try:
            async for piece in stream:
                if type(piece) is Tagged and piece.request_id != request.id:
                    self._verdict = ("BLOCKED", "miscorrelated")
                    self._probe_by(_now() + FIRST_RETRY_S)
                if isinstance(piece, str | Tagged | ToolCall):
                    spoke, silent_since = True, _now()
                yield piece
        except Exception as error:
            if isinstance(error, ServiceError) and error.failure in ("auth", "connection"):
                self._probe_by(self._probed + FIRST_RETRY_S)
            self._note_outcome(well=False)
            raise
        except BaseException:  # A hung agent raises nothing: whoever waits for it gives up.
            budgets = self.settings.budgets
            if (_now() - silent_since) * 1000 > budgets.first_ms + budgets.second_ms:
                self._note_outcome(well=False)
            raise
        else:
            self._note_outcome(well=spoke)
        finally:
            await close_stream(stream)

    async def watch(self, every_s: float) -> None:
        """Notice an outage, and its end, without waiting for a request. It runs until cancelled.

        Only a change in a ping's answer leads to a probe: a sound agent may refuse every ping.
        """
        latest = ""
        while True:
            await anyio.sleep(every_s)
            before = latest
            if isinstance(self.ungated, Pingable):
                latest = "timeout"
                with anyio.move_on_after(self.settings.budgets.timeout_ms / 1000):
                    latest = await self.ungated.ping()
            if latest != before or self._verdict[1] in _OUTAGES:
                self._probe_by(self._probed + min(every_s, FIRST_RETRY_S))

    async def __aenter__(self) -> Self:
        if isinstance(self.ungated, AbstractAsyncContextManager):
            await self.ungated.__aenter__()
        self._users += 1
        if self._renewing is None:
            # Not in a task group: the last task to leave need not be the one that entered first.
            self._judged, self._entered = anyio.Event(), anyio.CancelScope()
            self._renewing = asyncio.create_task(self._renew(self._entered))
        try:
            if self.report is None:
                await self._judged.wait()
        except anyio.get_cancelled_exc_class():
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._users -= 1
        try:
            if not self._users and (renewing := self._renewing):
                self._renewing = None
                self._entered.cancel()
                await shielded(asyncio.wait([renewing]))
        finally:
            if isinstance(self.ungated, AbstractAsyncContextManager):
                await self.ungated.__aexit__(None, None, None)

    def _in_force(self) -> tuple[Admission, Why]:
        if self._verdict[0] == "VOICE_READY" and _now() >= self._expires:
            return "TEXT_ONLY", "expired"
        return self._verdict

    def _note_outcome(self, *, well: bool) -> None:
        due = max(_now() + DOUBT_S, self._probed + FIRST_RETRY_S)
        self._doubted = math.inf if well else min(self._doubted, due)
        self._probe_by(self._due)

    def _probe_by(self, due: float) -> None:
        self._due = min(self._due, due)
        if self._pause is not None:
            self._pause.deadline = min(self._due, self._doubted)

    async def _renew(self, entered: anyio.CancelScope) -> None:
        with entered:
            while not entered.cancel_called:
                with anyio.CancelScope(deadline=min(self._due, self._doubted)) as self._pause:
                    await anyio.sleep_forever()
                await self._judge()

    async def _judge(self) -> None:
        settings = self.settings
        try:
            report = await probe(self.ungated, settings, self.log)
        except Exception:
            logger.exception("the probe of %s broke down", self.model)
            self._due, self._doubted = _now() + FIRST_RETRY_S, math.inf
        else:
            if settings is not self.settings:
                return
            self._store(report)
        self._judged.set()

    def _store(self, report: Report) -> None:
        verdict = (report.admission, report.reason)
        wait = self.settings.valid_ms / 1000 * RENEW_AT
        if report.admission != self._verdict[0]:
            self._retry_s = FIRST_RETRY_S
        if report.admission != "VOICE_READY":
            wait = min(wait, self._retry_s)
            self._retry_s = 2 * wait
            if verdict != self._verdict:
                logger.warning("%s", report)
        self.report, self._verdict, self._probed = report, verdict, _now()
        self._due, self._doubted = self._probed + wait, math.inf
        self._expires = self._probed + self.settings.valid_ms / 1000


def _now() -> float:
    """The loop's clock: a verdict is also read in callbacks, where anyio's cannot be."""
    return asyncio.get_running_loop().time()
