"""A session's connection to a realtime provider, made again when it is lost."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import anyio

from orchestrator.errors import ServiceError
from orchestrator.runtime.groups import task_group
from orchestrator.runtime.loggable import accepted, diagnose
from orchestrator.runtime.ports import AudioEnd, Command, Image, Realtime, Samples, Setup, Socket
from turn_events.base import Failure, Input
from turn_events.inputs import AudioChunk, Connected, Disconnected, Fault

CONNECT_S = 15
FIRST_BACKOFF_S = 0.25
MAX_BACKOFF_S = 8
# A connection that lasts this long has worked, and the count of failures starts again.
STABLE_S = 10
# Minutes of microphone audio. Past it, audio and images are dropped; other commands never are.
MAX_OUTBOX_CHARS = 16_000_000
# Ten seconds of 20 ms frames are kept for the next connection. Past that the oldest are lost.
MAX_HELD_FRAMES = 500


class RealtimeConnection:
    """`setup` gives the first command of each connection, and is told whether to start afresh."""

    def __init__(
        self,
        provider: Realtime,
        setup: Callable[[bool], Setup],
        attempts: int,
        append: Callable[..., None],
    ) -> None:
        self._provider = provider
        self._setup = setup
        self._attempts = attempts
        self._append = append
        self._codec = provider.codec()
        # A bad tool schema is the caller's error, so raise it now.
        self._codec.encode(setup(False))
        self._outbox: asyncio.Queue[str] = asyncio.Queue()
        self._outbox_chars = 0
        self._held: deque[Command] = deque(maxlen=MAX_HELD_FRAMES)
        self._held_image: Command | None = None
        self._deadline: asyncio.Timeout | None = None
        self._ready_at: float | None = None
        self._ready = self._shedding = self._leaving = self._fresh = self._opened = False

    def send(self, command: Command) -> None:
        """The core sends nothing while disconnected that the next connection would understand."""
        if self._ready:
            for frame in self._codec.encode(command):
                self._post(frame)
        elif self._held and isinstance(command, AudioEnd):
            self._held.append(command)  # It goes after the audio that it ends.

    def send_media(self, command: Command) -> None:
        full = self._outbox_chars > MAX_OUTBOX_CHARS
        if not self._ready:
            if isinstance(command, Samples):
                self._held.append(command)
            elif isinstance(command, Image):  # A cue that waits for the connection is about it.
                self._held_image = command
        elif not full:
            self.send(command)
        elif not self._shedding:
            self._append(Fault("provider", "the provider is not reading; audio is being dropped"))
        self._shedding = full

    def reconnect(self, *, fresh: bool) -> None:
        """Leave this connection for a new one. `fresh`: the provider is to forget the call."""
        self._fresh = self._fresh or fresh
        if fresh:
            self._held_image = None
        self._ready = False
        if self._deadline is not None and not self._deadline.expired():
            self._leaving = True
            self._deadline.reschedule(0)

    async def run(self) -> None:
        """Until the task is cancelled, or the connection is lost for good, which is appended."""
        failures, ever_ready = 0, False
        while True:
            lost = await self._connect()
            ever_ready = ever_ready or self._ready_at is not None
            if self._ready_at is not None and anyio.current_time() - self._ready_at >= STABLE_S:
                failures = 0
            if lost is None:
                continue
            # A provider that answers and then refuses may be refusing the resumption handle.
            self._fresh = self._fresh or (failures > 0 and self._opened)
            retrying = ever_ready and lost[0] != "auth" and failures < self._attempts
            self._append(Disconnected(*lost, retrying))
            if not retrying:
                return
            await anyio.sleep(min(MAX_BACKOFF_S, FIRST_BACKOFF_S * 2**failures))
            failures += 1

    async def _connect(self) -> tuple[Failure, str] | None:
        """Run one connection, and say how it was lost: None if it was left on purpose."""
        self._ready_at, self._leaving, self._opened = None, False, False
        # Not anyio's, which would also cancel the provider's closing of its socket.
        deadline = asyncio.timeout(CONNECT_S)
        try:
            async with deadline as self._deadline, self._provider.connect() as socket:
                self._opened = True
                await self._converse(socket)
        except Exception as error:
            late: tuple[Failure, str] = "timeout", f"the provider was not ready in {CONNECT_S} s"
            lost = late if deadline.expired() else diagnose(error, "provider")
        finally:
            self._deadline, self._ready, self._outbox_chars = None, False, 0
            self._outbox = asyncio.Queue()
        return None if self._leaving else lost

    async def _converse(self, socket: Socket) -> NoReturn:
        for frame in self._codec.encode(self._setup(self._fresh)):
            self._post(frame)
        self._fresh = False
        async with task_group() as group:
            group.start_soon(self._write, socket)
            while True:
                self._receive(await socket.recv())

    def _post(self, frame: str) -> None:
        self._outbox.put_nowait(frame)
        self._outbox_chars += len(frame)

    async def _write(self, socket: Socket) -> None:
        with suppress(ServiceError):  # The reader reports it, after the frames before the close.
            while True:
                frame = await self._outbox.get()
                self._outbox_chars -= len(frame)
                await socket.send(frame)

    def _receive(self, frame: str | bytes) -> None:
        for item in self._codec.decode(frame):
            if self._leaving:
                return
            if isinstance(item, Samples):
                self._append(AudioChunk(len(item.pcm), item.rate, item.request), item.pcm)
            elif isinstance(item, str):
                self._post(item)
            elif isinstance(item, Disconnected):
                raise ServiceError(item.failure, item.detail)
            else:
                self._take_input(item)

    def _take_input(self, item: Input) -> None:
        try:
            event = accepted(item, "a codec")
        except TypeError as error:  # It is lost, as an unreadable frame is. The connection is good.
            event = Fault("frame", diagnose(error, "codec")[1])
        if isinstance(event, Connected):
            self._on_ready()
        self._append(event)

    def _on_ready(self) -> None:
        assert self._deadline is not None
        self._deadline.reschedule(None)
        self._ready, self._ready_at = True, anyio.current_time()
        if image := self._held_image:
            self._held_image = None
            self.send(image)
        while self._held:
            self.send(self._held.popleft())
