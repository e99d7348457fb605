"""One socket to a realtime provider, from its set-up to its close."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, Protocol

import anyio

from orchestrator.errors import ServiceError
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.health import backoff
from orchestrator.runtime.loggable import accepted, diagnose
from orchestrator.runtime.ports import Codec, Command, Realtime, Samples, Setup, Socket
from turn_events.base import Failure, Input
from turn_events.inputs import Connected, Disconnected, Fault

CONNECT_S = 15
FIRST_BACKOFF_S = 0.25
MAX_BACKOFF_S = 8
"""The longest wait between two attempts to reconnect to a realtime provider."""
# A connection that lasts this long has worked, and the count of failures starts again.
STABLE_S = 10

Lost = tuple[Failure, str]


def backoff_s(failures: int, longest_s: float = MAX_BACKOFF_S) -> float:
    return backoff((FIRST_BACKOFF_S, longest_s), failures + 1)


class Owner(Protocol):
    def on_frame(self) -> None:
        """Any frame, even one that means nothing, shows that the provider is there."""

    def on_output(self, item: Input | Samples) -> None: ...

    def on_closed(self, lost: Lost | None) -> None:
        """With how it was lost, or None if it was left on purpose."""


class Channel:
    """It reports to its `owner`, which may change, or be None once nobody cares."""

    def __init__(self, provider: Realtime, codec: Codec, owner: Owner) -> None:
        self.codec = codec
        self.owner: Owner | None = owner
        self.opened = self.ready = False
        self.unsent_chars = 0
        self._provider = provider
        self._outbox: asyncio.Queue[str] = asyncio.Queue()
        self._reading = asyncio.Event()
        self._reading.set()
        self._deadline: asyncio.Timeout | None = None
        self._ready_at: float | None = None
        self._leaving = False

    @property
    def was_ready(self) -> bool:
        return self._ready_at is not None

    @property
    def was_stable(self) -> bool:
        return self._ready_at is not None and anyio.current_time() - self._ready_at >= STABLE_S

    def send(self, command: Command) -> None:
        for frame in self.codec.encode(command):
            self._post(frame)

    def pause(self) -> None:
        """Leave what the provider sends unread until `resume`."""
        self._reading.clear()

    def resume(self) -> None:
        self._reading.set()

    def leave(self) -> None:
        self.ready, self._leaving = False, True
        if self._deadline is not None and not self._deadline.expired():
            self._deadline.reschedule(0)

    async def run(self, setup: Callable[[], Setup]) -> None:
        # Not anyio's, which would also cancel the provider's closing of its socket.
        deadline = asyncio.timeout(CONNECT_S)
        try:
            async with deadline as self._deadline, self._provider.connect() as socket:
                self.opened = True
                self.send(setup())
                await self._converse(socket)
        except Exception as error:
            late: Lost = "timeout", f"the provider was not ready in {CONNECT_S} s"
            lost = late if deadline.expired() else diagnose(error, "provider")
        finally:
            self._deadline, self.ready = None, False
        if self.owner is not None:
            self.owner.on_closed(None if self._leaving else lost)

    async def _converse(self, socket: Socket) -> NoReturn:
        async with task_group() as group:
            group.start_soon(self._write, socket)
            while True:
                frame = await socket.recv()
                await self._reading.wait()
                self._receive(frame)

    def _post(self, frame: str) -> None:
        self._outbox.put_nowait(frame)
        self.unsent_chars += len(frame)

    async def _write(self, socket: Socket) -> None:
        with suppress(ServiceError):  # The reader reports it, after the frames before the close.
            while True:
                frame = await self._outbox.get()
                self.unsent_chars -= len(frame)
                await socket.send(frame)

    def _receive(self, frame: str | bytes) -> None:
        if self.owner is not None:
            self.owner.on_frame()
        for item in self.codec.decode(frame):
            if self._leaving or self.owner is None:
                return
            if isinstance(item, str):
                self._post(item)
            elif isinstance(item, Disconnected):
                raise ServiceError(item.failure, item.detail)
            else:
                self.owner.on_output(item if isinstance(item, Samples) else self._checked(item))

    def _checked(self, item: Input) -> Input:
        try:
            event = accepted(item, "a codec")
        except TypeError as error:  # It is lost, as an unreadable frame is. The connection is good.
            return Fault("frame", diagnose(error, "codec")[1])
        if isinstance(event, Connected) and self._deadline is not None:
            self._deadline.reschedule(None)
            self.ready, self._ready_at = True, anyio.current_time()
        return event
