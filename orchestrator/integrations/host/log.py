"""A recorder's way into the log. Whatever goes wrong here, the host's call goes on."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from itertools import pairwise
from typing import Any, ParamSpec

from msgspec.structs import replace

import turn_events
from orchestrator.runtime.bot import Bot
from turn_events import inputs as i
from turn_events.base import Input
from turn_events.decisions import Decision
from turn_events.log.store import Log, LogError, Recording

logger = logging.getLogger("orchestrator")

P = ParamSpec("P")
Destination = Log | str | os.PathLike[str]
"""An open log, or the place of one to open for this call."""

RATE = 24_000
"""A host may mix formats, so all its audio is counted as mono PCM16 at this rate."""
# A commit costs a process with one call more than a few seconds of its events do.
HAND_OVER_S = 2.0
CLOSE_WITHIN_S = 5.0
MAX_WAITING = 100_000
"""Events of a recorder that wait for the log. At this many it stops, and the call goes on."""

_keepers: set[asyncio.Task[None]] = set()


class HostLog:
    """Stamps inputs and decisions, and hands them to the log from a task of its own."""

    def __init__(self, host: str, destination: Destination, user: str) -> None:
        start = Bot(traits=i.Traits(has_ids=True, speaks=False), sample_rate=RATE).first_event()
        self.session = start.session
        self._loop = asyncio.get_running_loop()
        self._began = self._loop.time()
        self._seq = 0
        self._waiting: list[Any] = []
        """Flat, since containers that live for seconds would make the host collect garbage."""
        self._stopped: asyncio.Future[None] = self._loop.create_future()
        self._keeper = self._loop.create_task(self._keep(destination))
        _keepers.add(self._keeper)
        self._keeper.add_done_callback(_keepers.discard)
        self.write(replace(start, policy={}, provider=host, host=host, user=user))

    def write(self, event: Input, *decisions: Decision) -> None:
        if self._stopped.done():
            return
        event.seq = seq = self._seq
        event.t = round((self._loop.time() - self._began) * 1_000_000)
        for decision in decisions:
            seq += 1
            decision.seq, decision.t, decision.cause = seq, event.t, event.seq
        self._seq = seq + 1
        self._waiting.append(event)
        self._waiting += decisions
        if len(self._waiting) >= MAX_WAITING:
            logger.error("session %s: recording stopped: the log is too slow", self.session)
            self.stop()

    def contained(self, listener: Callable[P, object]) -> Callable[P, None]:
        """For all that the host calls: a failure ends the recording, and goes no further."""

        def contain(*args: P.args, **kwargs: P.kwargs) -> None:
            if self._stopped.done():
                return
            try:
                listener(*args, **kwargs)
            except Exception as error:
                logger.exception("session %s: recording stopped", self.session)
                self.write(i.Fault("recording", f"the recorder raised {type(error).__name__}"))
                self.stop()

        return contain

    def stop(self) -> None:
        if not self._stopped.done():
            self._stopped.set_result(None)

    async def stored(self) -> None:
        """After `stop`, wait for the last commit, but not for ever."""
        await asyncio.wait([self._keeper], timeout=CLOSE_WITHIN_S)

    async def _keep(self, destination: Destination) -> None:
        try:
            async with _opened(destination) as log:
                # The log reports its own losses.
                recording = log.record(self.session, lambda loss: None)
                try:
                    while not self._stopped.done():
                        self._hand_over(recording)
                        await asyncio.wait([self._stopped], timeout=HAND_OVER_S)
                finally:
                    self._hand_over(recording)
                await recording.close()
        except Exception as error:
            unexpected = not isinstance(error, LogError)
            logger.error("session %s is not kept: %s", self.session, error, exc_info=unexpected)
        finally:
            self.stop()
            self._waiting.clear()

    def _hand_over(self, recording: Recording) -> None:
        waiting, self._waiting = self._waiting, []
        inputs = [at for at, event in enumerate(waiting) if isinstance(event, Input)]
        for at, end in pairwise([*inputs, len(waiting)]):
            recording.append(waiting[at], waiting[at + 1 : end])


def _opened(log: Destination) -> AbstractAsyncContextManager[Log]:
    return turn_events.open_log(log) if isinstance(log, str | os.PathLike) else nullcontext(log)
