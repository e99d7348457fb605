"""An LLM behind the readiness gate: a stored verdict, kept fresh in the background."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, suppress
from typing import Self

from orchestrator.errors import ServiceError
from orchestrator.gates.probe import probe
from orchestrator.gates.readiness import EXPLANATIONS, ProbeSettings, Report, Why
from orchestrator.runtime.ports import Llm, LlmOutput, Request, Tagged
from orchestrator.runtime.tasks import close_stream
from turn_events.base import Admission
from turn_events.inputs import Admitted
from turn_events.log.store import Log
from turn_events.shield import shielded

logger = logging.getLogger("orchestrator")

RENEW_AT = 0.8
FIRST_RETRY_S = 10.0


class Gate:
    """A `Gated` LLM. It probes while anything, such as a session, has entered it.

    Entering waits for the first probe ever, and for no other. Probes are recorded in `log`.
    """

    def __init__(
        self, llm: Llm, settings: ProbeSettings | None = None, *, log: Log | None = None
    ) -> None:
        self.ungated = llm
        self.settings = settings or ProbeSettings()
        self.log = log
        self.report: Report | None = None
        self._verdict: tuple[Admission, Why] = ("BLOCKED", "not_probed")
        self._expires = self._due = self._probed = float("-inf")
        self._retry_s = FIRST_RETRY_S
        self._users = 0
        self._renewing: asyncio.Task[None] | None = None

    @property
    def name(self) -> str:
        return str(getattr(self.ungated, "name", ""))

    @property
    def model(self) -> str:
        return str(getattr(self.ungated, "model", ""))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.ungated!r})"

    def admitted(self) -> Admitted:
        return Admitted(*self._in_force())

    def reconfigure(self, settings: ProbeSettings) -> None:
        """Probe again now. Until that is done the old verdict counts as expired."""
        self.settings = settings
        self._expires = self._due = float("-inf")
        if self._users:
            self._changed.set()

    async def __call__(self, request: Request) -> AsyncGenerator[LlmOutput]:
        admission, why = self._in_force()
        if admission == "BLOCKED":
            raise ServiceError("service", f"{self.model} is BLOCKED: {EXPLANATIONS[why]}")
        stream = self.ungated(request)
        try:
            async for piece in stream:
                if type(piece) is Tagged and piece.request_id != request.id:
                    self._verdict = ("BLOCKED", "miscorrelated")
                    self._probe_by(_now() + FIRST_RETRY_S)
                yield piece
        except ServiceError as error:
            if error.failure in ("auth", "connection"):
                self._probe_by(self._probed + FIRST_RETRY_S)
            raise
        finally:
            await close_stream(stream)

    async def __aenter__(self) -> Self:
        if isinstance(self.ungated, AbstractAsyncContextManager):
            await self.ungated.__aenter__()
        self._users += 1
        if self._renewing is None:
            self._changed = asyncio.Event()
            self._judged = asyncio.Event()
            self._renewing = asyncio.create_task(self._renew(self._changed, self._judged))
        try:
            if self.report is None:
                await self._judged.wait()
        except asyncio.CancelledError:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._users -= 1
        try:
            if not self._users and (renewing := self._renewing):
                self._renewing = None
                renewing.cancel()
                await shielded(asyncio.wait([renewing]))
        finally:
            if isinstance(self.ungated, AbstractAsyncContextManager):
                await self.ungated.__aexit__(None, None, None)

    def _in_force(self) -> tuple[Admission, Why]:
        if self._verdict[0] == "VOICE_READY" and _now() >= self._expires:
            return "TEXT_ONLY", "expired"
        return self._verdict

    def _probe_by(self, due: float) -> None:
        if due < self._due:
            self._due = due
            if self._users:
                self._changed.set()

    async def _renew(self, changed: asyncio.Event, judged: asyncio.Event) -> None:
        while True:
            changed.clear()
            if (wait := self._due - _now()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await changed.wait()
                    continue
            settings = self.settings
            try:
                report = await probe(self.ungated, settings, self.log)
            except Exception:
                logger.exception("the probe of %s broke down", self.model)
                self._due = _now() + FIRST_RETRY_S
            else:
                if settings is not self.settings:
                    continue
                self._store(report)
            judged.set()

    def _store(self, report: Report) -> None:
        verdict = (report.admission, report.reason)
        wait = self.settings.valid_ms / 1000 * RENEW_AT
        if report.admission == "VOICE_READY":
            self._retry_s = FIRST_RETRY_S
        else:
            wait = min(wait, self._retry_s)
            self._retry_s = 2 * wait
            if verdict != self._verdict:
                logger.warning("%s", report)
        self.report, self._verdict, self._probed = report, verdict, _now()
        self._due = self._probed + wait
        self._expires = self._probed + self.settings.valid_ms / 1000


def _now() -> float:
    return asyncio.get_running_loop().time()
