"""A session's connection to a realtime provider."""

import asyncio
from collections import deque
from collections.abc import Callable

from orchestrator.runtime.ports import Command, Realtime, Samples, ServiceError, Setup, Socket
from orchestrator.runtime.tasks import diagnose
from turn_events.inputs import AudioChunk, Connected, Disconnected, Fault

CONNECT_S = 15
# Minutes of microphone audio. Past it, audio and images are dropped; other commands never are.
MAX_OUTBOX_CHARS = 16_000_000


class Link:
    def __init__(self, provider: Realtime, setup: Setup, append: Callable[..., None]) -> None:
        self._provider = provider
        self._codec = provider.codec()
        self._append = append
        self._outbox: deque[str] = deque()
        self._outbox_chars = 0
        self._has_mail = asyncio.Event()
        self._shedding = False
        self._open = True
        self.send(setup)

    def send(self, command: Command) -> None:
        if self._open:
            for frame in self._codec.encode(command):
                self._post(frame)

    def send_media(self, command: Command) -> None:
        full = self._outbox_chars > MAX_OUTBOX_CHARS
        if not full:
            self.send(command)
        elif not self._shedding:
            self._append(Fault("provider", "the provider is not reading; audio is being dropped"))
        self._shedding = full

    async def run(self) -> None:
        """Until the connection is lost, which is appended, or the task is cancelled."""
        try:
            async with asyncio.timeout(CONNECT_S) as deadline, self._provider.connect() as socket:
                writer = asyncio.create_task(self._write(socket))
                try:
                    await self._read(socket, deadline)
                finally:
                    writer.cancel()
                    await asyncio.wait([writer])
        except TimeoutError:
            self._append(Disconnected("timeout", f"the provider was not ready in {CONNECT_S} s"))
        except Exception as error:
            self._append(Disconnected(*diagnose(error, "provider")))
        finally:
            self._open = False
            self._outbox.clear()

    def _post(self, frame: str) -> None:
        self._outbox.append(frame)
        self._outbox_chars += len(frame)
        self._has_mail.set()

    async def _write(self, socket: Socket) -> None:
        try:
            while await self._has_mail.wait():
                while self._outbox:
                    self._outbox_chars -= len(self._outbox[0])
                    await socket.send(self._outbox.popleft())
                self._has_mail.clear()
        except ServiceError:
            return  # The reader reports it, after the frames that came before the close.

    async def _read(self, socket: Socket, deadline: asyncio.Timeout) -> None:
        while True:
            for item in self._codec.decode(await socket.recv()):
                if isinstance(item, Samples):
                    self._append(AudioChunk(len(item.pcm), item.rate, item.request), item.pcm)
                elif isinstance(item, str):
                    self._post(item)
                elif isinstance(item, Disconnected):
                    raise ServiceError(item.failure, item.detail)
                else:
                    if isinstance(item, Connected):
                        deadline.reschedule(None)
                    self._append(item)
