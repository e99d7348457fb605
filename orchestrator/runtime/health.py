"""What all calls of a bot know of one service: whether it is sick, and when to leave it alone.

    well --a failure--> in doubt --a failed probe, or with none, another call's failure--> sick
    well --a hang, or a refused key------------------------------------------------------> sick

A probe that passes ends doubt and sickness, and so does a request that goes well.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from math import inf

import anyio

from orchestrator.errors import ServiceError
from orchestrator.runtime.loggable import as_service_error
from orchestrator.runtime.tasks import Supervisor

logger = logging.getLogger("orchestrator")

Probe = Callable[[], Awaitable[object]]
"""Raises unless the service is well."""

# Each is the first wait and the longest, in seconds.
RETRY_WAITS_S = (0.1, 0.8)
PROBE_WAITS_S = (2, 60)
TRIAL_WAITS_S = (60, 600)
# A retry that goes well within this time saves a probe.
DOUBT_S = 1
# A user who waited for less than this did not give up: they had more to say.
PATIENCE_S = 1
# Output may fall this far behind its pace, as in one stumble of the network.
LAG_S = 1


def backoff(waits_s: tuple[float, float], failures: int) -> float:
    first, longest = waits_s
    return min(first * 2.0 ** min(max(failures - 1, 0), 30), longest)


class Health:
    """`probe` is None if asking could have effects, or there is nothing to ask with.

    Then a sick service is given a user's request now and then, as a trial. One with no fallback is
    never skipped, so it needs neither.
    """

    def __init__(self, name: str, probe: Probe | None, *, has_fallback: bool) -> None:
        self._has_fallback = has_fallback
        self.name = name
        self.sickness = ""
        """Why it is sick, if it is."""
        self.failures = 0
        """Since a request last went well."""
        self.last_error: ServiceError | None = None
        self.limited_until = -inf
        self.probe = probe
        self._probing: asyncio.Task[None] | None = None
        self._due = inf
        self._relapses = 0
        self._failed_on: object = None
        self._sick_at = self._well_at = self._waited_until = -inf
        self._waited = 0.0

    @property
    def available(self) -> bool:
        return not self.sickness and self.limited_until <= _now()

    def takes_request(self) -> bool:
        """Whether to ask it, when another could answer. A yes may use up its trial."""
        if self.sickness and self.probe is None and self._due <= _now():
            self._due = _now() + backoff(TRIAL_WAITS_S, self._relapses)
            return True
        return not self.sickness

    def note_success(self, began: float) -> None:
        if began >= self._sick_at:
            self.failures = self._relapses = 0
            self._recover(began)

    def note_failure(self, error: ServiceError, began: float, subject: object) -> None:
        """`subject` is who asked. What is refused may be their fault, and only a probe can tell."""
        self.last_error = error
        self._note_limit(error)
        if began < self._sick_at:  # It is part of an outage that is already known.
            return
        widespread = subject != self._failed_on and not (self.probe and self._has_fallback)
        again = self.failures and (widespread or error.failure == "connection")
        grave = error.failure in ("timeout", "auth") and began >= self._well_at
        self.failures, self._failed_on = self.failures + 1, subject
        if again or grave:
            self._sicken(str(error))
        else:
            self._due = min(self._due, _now() + DOUBT_S)

    def note_abandoned(self, silent_since: float, deadline_s: float) -> None:
        """Waits that users gave up add up, or impatient ones would hide a hang for ever."""
        now = _now()
        if now - silent_since >= PATIENCE_S and silent_since >= max(self._sick_at, self._well_at):
            self._waited += (now - max(silent_since, self._waited_until)) / deadline_s
            self._waited_until = now
            if self._waited >= 1:
                self._sicken("it gave nothing to the requests that users gave up on")

    def tend(self, supervisor: Supervisor) -> None:
        """Probe in this call's time, if that is needed and no other call is doing it."""
        if self.probe and self._has_fallback and self._due < inf and self._probing is None:
            self._probing = supervisor.spawn(self._keep_probing(self.probe))
            self._probing.add_done_callback(lambda _: setattr(self, "_probing", None))

    async def _keep_probing(self, probe: Probe) -> None:
        task = asyncio.current_task()
        while self._due < inf and task and not task.cancelling():  # A probe may swallow that.
            if (wait := max(self._due, self.limited_until) - _now()) > 0:
                await anyio.sleep(min(wait, DOUBT_S) + 1e-6)
                continue
            began = _now()
            try:
                await probe()
            except Exception as error:
                known = as_service_error(error, self.name)
                self._note_limit(known)
                if began >= self._well_at:
                    self._sicken(str(known))
            else:
                if began >= self._sick_at:
                    self._recover(began)

    def _note_limit(self, error: ServiceError) -> None:
        if error.retry_after_ms is not None:
            self.limited_until = _now() + error.retry_after_ms / 1000

    def _sicken(self, why: str) -> None:
        if self._has_fallback and not self.sickness:
            logger.info("the %s is skipped: %s", self.name, why)
        self._relapses += 1
        self.sickness, self._sick_at, self._waited = why or "it failed", _now(), 0
        waits = PROBE_WAITS_S if self.probe else TRIAL_WAITS_S
        self._due = _now() + backoff(waits, self._relapses)

    def _recover(self, began: float) -> None:
        if self._has_fallback and self.sickness:
            logger.info("the %s is back", self.name)
        self.sickness, self._due, self._waited = "", inf, 0
        self._well_at = max(self._well_at, began)


def _now() -> float:
    """The loop's clock: anyio's cannot be read in a callback."""
    return asyncio.get_running_loop().time()
