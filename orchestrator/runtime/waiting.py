"""What an application can wait for: a turn's end, or a state of the whole call."""

import asyncio
from collections.abc import Callable
from weakref import WeakSet

from orchestrator.errors import SessionClosed
from orchestrator.ledger.records import TurnRecord


class Changes:
    """Wakes waiters when something that they may care about has happened.

    Conditions are tested in `announce`, not by the woken task, which could miss a passing state.
    """

    def __init__(self) -> None:
        self.over = False
        self.waiters: list[tuple[Callable[[], object], asyncio.Future[None]]] = []
        self.parts: WeakSet[Changes] = WeakSet()
        """Those of single turns, which share only this one's end."""

    async def until(self, condition: Callable[[], object]) -> None:
        """Return once `condition` holds. Raise `SessionClosed` if the session ends first."""
        if not condition() and not self.over:
            waiter = (condition, asyncio.get_running_loop().create_future())
            self.waiters.append(waiter)
            try:
                await waiter[1]
            finally:
                self.waiters.remove(waiter)
        elif not condition():
            raise SessionClosed("the session is over")

    def announce(self) -> None:
        for condition, future in self.waiters:
            if future.done():
                continue
            if condition():
                future.set_result(None)
            elif self.over:
                future.set_exception(SessionClosed("the session is over"))

    def finish(self) -> None:
        self.over = True
        self.announce()
        for part in self.parts:
            part.finish()


class TurnHandle:
    """A turn that you asked for with `Session.cue`, `say` or `resume`."""

    def __init__(self, call: Changes) -> None:
        self.record: TurnRecord | None = None
        """The turn's record, which fills in as it goes on.

        If another thread asked for the turn, it is None until the loop has taken the request.
        """
        self.changes = Changes()  # Its own, so that a thousand waiters are not asked at each input.
        self._call = call

    async def finished(self) -> TurnRecord:
        """Wait until the listener will hear no more of the turn, and return its record.

        Cancelling the wait leaves the turn alone. Leaving the session gives its turns an outcome.
        Raises `SessionClosed` if the session broke down, or ended before it had opened this turn.
        """
        self.changes.over = self._call.over
        self._call.parts.add(self.changes)
        await self.changes.until(lambda: self.record is not None and self.record.outcome)
        assert self.record is not None
        return self.record
