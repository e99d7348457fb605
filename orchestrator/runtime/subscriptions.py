"""Lets an application watch a session's events without being able to hold it up."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from typing import Self

from orchestrator.errors import FellBehind
from turn_events.base import Event

logger = logging.getLogger("orchestrator")

MAX_UNREAD_EVENTS = 20_000
"""The events that a reader of `Session.events` may leave unread.

Past that, the reader gets those events and then `FellBehind`. The call goes on.
"""

Watcher = Callable[[Sequence[Event]], object]


class Subscribers:
    def __init__(self) -> None:
        self._watchers: tuple[Watcher, ...] = ()  # Replaced, so a watcher may add or remove one.

    def add(self, watcher: Watcher) -> None:
        self._watchers += (watcher,)

    def remove(self, watcher: Watcher) -> None:
        self._watchers = tuple(other for other in self._watchers if other != watcher)

    def publish(self, events: Sequence[Event]) -> None:
        for watcher in self._watchers:
            try:
                watcher(events)
            except Exception:
                logger.exception("a subscriber failed and was removed")
                self.remove(watcher)

    def close(self) -> None:
        for watcher in self._watchers:
            if isinstance(watcher, EventStream):
                watcher.close()


class EventStream:
    """A session's events from now on. Iteration ends with the session.

    It is not an anyio stream, which loses the event in hand if its reader is cancelled natively.
    """

    def __init__(self, kinds: tuple[type[Event], ...], subscribers: Subscribers) -> None:
        self._kinds = kinds or (Event,)
        self._subscribers = subscribers
        self._unread: deque[Event] = deque()
        self._arrived = asyncio.Event()
        self._ended = False
        self._behind = False

    def __call__(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, self._kinds):
                self._unread.append(event)
                self._arrived.set()
        if len(self._unread) > MAX_UNREAD_EVENTS:
            self._behind = True
            self.close()

    def close(self) -> None:
        """Stop collecting. What is unread can still be read."""
        self._subscribers.remove(self)
        self._ended = True
        self._arrived.set()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._unread:
            if self._behind:
                raise FellBehind(f"more than {MAX_UNREAD_EVENTS} events were left unread")
            if self._ended:
                raise StopAsyncIteration
            self._arrived.clear()
            await self._arrived.wait()
        return self._unread.popleft()
