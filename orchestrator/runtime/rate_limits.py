"""Leaves a service alone for as long as it has asked, in every call of a bot."""

import anyio

from orchestrator.errors import ServiceError

# A fallback is the quicker way to an answer than any longer wait.
WAIT_BEFORE_FALLBACK_MS = 1000


class RateLimit:
    """One service's. `longest_wait_ms` is what a request can wait and still be in time."""

    def __init__(self, longest_wait_ms: int) -> None:
        self._longest_wait_s = longest_wait_ms / 1000
        self._from = self._until = 0.0

    def note(self, error: ServiceError) -> None:
        if error.retry_after_ms is not None:
            self._from = anyio.current_time()
            self._until = self._from + error.retry_after_ms / 1000

    async def wait(self) -> None:
        """Raises a final `ServiceError` at once if the wait would be too long."""
        now = anyio.current_time()
        if not self._from <= now < self._until:  # A bot may move to a loop with another clock.
            return
        if self._until - now > self._longest_wait_s:
            detail = f"the service asked not to be called for another {self._until - now:.0f} s"
            raise ServiceError("service", detail, final=True)
        await anyio.sleep_until(self._until)
