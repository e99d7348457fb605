"""Holds an LLM's or TTS's request to its service's health, and tells that how the request went."""

import asyncio
from collections.abc import Callable
from math import inf

import anyio

from orchestrator.errors import ServiceError
from orchestrator.runtime.health import LAG_S, RETRY_WAITS_S, Health, backoff
from turn_events.decisions import Reason

# A fallback is the quicker way to an answer than any longer wait.
WAIT_BEFORE_FALLBACK_S = 1
# Audio that takes this many times its length to come is more gaps than speech.
SLOWEST_PACE = 2

_MISSED_DEADLINES: dict[Reason, str] = {
    "no_output": "it had nothing to say by its deadline",
    "no_turn_complete": "it stalled in the middle of a reply",
    "no_audio": "its audio did not come in time",
}


class Watch:
    """One request. `progress` grows with each thing that the user could be given of it.

    `step_ms` is how long each of those takes to play, if that is known.
    """

    def __init__(
        self,
        health: Health,
        subject: object,
        deadline_ms: int,
        progress: Callable[[], int],
        step_ms: float = inf,
    ) -> None:
        self.health = health
        self._subject = subject
        self._deadline_s = deadline_ms / 1000
        self._progress = progress
        self._step_s = step_ms / 1000
        self._first = self._latest = progress()
        self._now = asyncio.get_running_loop().time
        self._began = self._progress_at = self._flowing_at = inf
        self.awaits_service = False
        """False while the time is ours, as in a wait or a moderation hook."""
        self.began_late = False
        """The context hook used part of the deadline, so only the service's own wait counts."""

    async def begin(self, *, retry: bool, has_fallback: bool) -> None:
        """Wait until the service may be asked, or raise a final `ServiceError` at once."""
        health = self.health
        wait_s = health.limited_until - self._now()
        if wait_s > (WAIT_BEFORE_FALLBACK_S if has_fallback else self._deadline_s / 2):
            detail = f"the service asked not to be called for another {wait_s:.0f} s"
            raise ServiceError("service", detail, final=True)
        if has_fallback and not health.takes_request():
            detail = f"the {health.name} is skipped while it is sick: {health.sickness}"
            raise ServiceError("service", detail, final=True)
        if retry:
            wait_s = max(wait_s, backoff(RETRY_WAITS_S, health.failures))
        if wait_s > 0:
            await anyio.sleep(wait_s)
        self._began = self._progress_at = self._now()
        self.awaits_service = True

    def took_piece(self) -> None:
        if (progress := self._progress()) != self._latest:
            self._latest, self._progress_at = progress, self._now()
            self._flowing_at = min(self._flowing_at, self._progress_at)

    def finished(self) -> None:
        if not (steps := self._progress() - self._first):
            self.failed(ServiceError("service", "it answered with nothing"))
        elif self._progress_at - self._flowing_at > LAG_S + SLOWEST_PACE * steps * self._step_s:
            self.failed(ServiceError("timeout", "its audio came far more slowly than it plays"))
        else:
            self.health.note_success(self._began)

    def failed(self, error: ServiceError) -> None:
        if self._began < inf and error.failure != "vetoed":
            self.health.note_failure(error, self._began, self._subject)

    def cancelled(self, reason: Reason) -> None:
        if not self.awaits_service:
            return
        had_less_time = self.began_late and reason == "no_output"
        if (why := _MISSED_DEADLINES.get(reason)) and not had_less_time:
            self.failed(ServiceError("timeout", why))
        else:
            self.health.note_abandoned(self._progress_at, self._deadline_s)
