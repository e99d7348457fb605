"""Lets an application watch a session's events without being able to hold it up."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Self

from orchestrator.errors import FellBehind
from turn_events.base import Event

MAX_UNREAD_EVENTS = 20_000


class EventStream:
    """A session's events from now on. Iteration ends with the session."""

    def __init__(
        self, kinds: tuple[type[Event], ...], detach: Callable[["EventStream"], None]
    ) -> None:
        self._kinds = kinds or (Event,)
        self._detach = detach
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
        self._detach(self)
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
