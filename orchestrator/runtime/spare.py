"""A second connection to a realtime provider, kept set up and empty for the next scene flush."""

import asyncio
from collections.abc import Callable

import anyio

from orchestrator.runtime.channel import Channel, Lost, backoff_s
from orchestrator.runtime.ports import Realtime, Samples, Setup
from orchestrator.runtime.tasks import Supervisor
from turn_events.base import Input
from turn_events.inputs import Connected, GoAway

# Past this, the old connection is the quicker way to the new scene.
LONGEST_WAIT_S = 2.0
# A provider that allows one connection at a time is not asked again and again.
LONGEST_REST_S = 60


class Spare:
    def __init__(
        self, provider: Realtime, setup: Callable[[], Setup], supervisor: Supervisor
    ) -> None:
        self.refusal: Lost | None = None
        """Why the last attempt failed, until one succeeds."""
        self._provider = provider
        self._setup = setup
        self._supervisor = supervisor
        self._failures = 0
        self._settled = asyncio.Event()
        self._open()

    async def wait(self) -> None:
        """Return once `take` has a connection or there is a `refusal`."""
        with anyio.move_on_after(LONGEST_WAIT_S):
            while not (self._channel.ready or self.refusal):
                self._settled.clear()
                await self._settled.wait()
            return
        self.refusal = "timeout", f"a second connection was not ready in {LONGEST_WAIT_S:g} s"

    def take(self) -> Channel | None:
        """The connection, if it is ready. The next one is begun."""
        if not (channel := self._channel).ready:
            return None
        self._failures = 0
        self._open()
        return channel

    def renew(self) -> None:
        """It may be dead, as the call's own connection is, or set up for a bot that has changed."""
        if self._channel.opened:
            self._channel.owner = None
            self._channel.leave()
            self._open()

    def _open(self, after_s: float = 0) -> None:
        channel = self._channel = Channel(self._provider, self._provider.codec(), self)

        async def run() -> None:
            await anyio.sleep(after_s)
            await channel.run(self._setup)

        self._supervisor.spawn(run())

    def on_frame(self) -> None:
        pass

    def on_output(self, item: Input | Samples) -> None:
        if isinstance(item, Connected):
            self.refusal = None
            self._settled.set()
        elif isinstance(item, GoAway):
            self._channel.leave()

    def on_closed(self, lost: Lost | None) -> None:
        if not self._channel.was_ready:
            self.refusal = lost
            self._settled.set()
        if self._channel.was_stable:
            self._failures = 0
            self._open()
        else:
            self._open(backoff_s(self._failures, LONGEST_REST_S))
            self._failures += 1
