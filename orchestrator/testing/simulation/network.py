"""A bad network between the real provider and its simulated server."""

import asyncio
from base64 import b64decode
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from msgspec import Struct

from orchestrator.errors import ServiceError
from orchestrator.runtime.ports import Codec, Realtime, Socket
from orchestrator.testing.simulation.truth import Truth, mark_of

MAX_LATENCY_S = 0.08
MAX_LAG_S = 0.9


class Faults(Struct, frozen=True):
    """Frames are picked by text that they hold. `lagging` ones are a stream of their own."""

    repeated: tuple[str, ...] = ()
    lost: tuple[str, ...] = ()
    lagging: tuple[str, ...] = ()


class Network:
    """A `Realtime` provider whose frames are delayed, repeated, lost and reordered."""

    def __init__(self, provider: Realtime, faults: Faults, truth: Truth) -> None:
        self.provider, self.faults, self.truth = provider, faults, truth
        self.traits = provider.traits
        self.name = getattr(provider, "name", "")
        self.latency = truth.random.choice((0, 0.01, MAX_LATENCY_S))
        self.filters = False
        """The microphone's sound is noise, which the server's detector does not report."""
        self.hold = 0.0
        """The next frame of audio is held up for this long, and all that follows it."""

    def codec(self) -> Codec:
        return self.provider.codec()

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Socket]:
        async with self.provider.connect() as inner:
            socket = _BadSocket(self, inner)
            relay = asyncio.create_task(socket.relay())
            try:
                yield socket
            finally:
                # A spare's closing cuts nothing, and nor does that of one which a flush has left.
                if socket.frames_sent > 1 and self.truth.connected_at < self.truth.now():
                    self.truth.note_outage()
                relay.cancel()
                await asyncio.wait([relay])


class _BadSocket:
    def __init__(self, network: Network, inner: Socket) -> None:
        self._network, self._inner = network, inner
        self._truth = network.truth
        self.frames_sent = 0
        self._arrived: asyncio.Queue[str | bytes | ServiceError] = asyncio.Queue()
        self._main, self._lagging = _Lane(self._arrived), _Lane(self._arrived)

    async def send(self, frame: str | bytes, /) -> None:
        self.frames_sent += 1
        if self._network.filters and self._hits(frame, ('"audio"',), 1):
            return
        if not self._hits(frame, self._network.faults.lost, 0.3):
            await self._inner.send(frame)

    async def recv(self) -> str | bytes:
        frame = await self._arrived.get()
        if isinstance(frame, ServiceError):
            raise frame
        return frame

    async def relay(self) -> None:
        try:
            while True:
                self._carry(await self._inner.recv())
        except ServiceError as closed:
            self._main.put(closed, 0)

    def _carry(self, frame: str | bytes) -> None:
        network, random = self._network, self._truth.random
        # What a server sent while the client's loop was stalled is already waiting in the socket.
        waiting = self._truth.now() <= self._truth.limits.stalled_until
        delay = 0 if waiting else network.latency * random.random()
        if network.hold and len(frame) > 2000:
            delay, network.hold = network.hold, 0
            self._truth.limits.note("quiet_ms", _mark_in(frame))
        if self._hits(frame, network.faults.lagging, 1):
            self._lagging.put(frame, self._main.wait + delay + MAX_LAG_S * random.random() ** 4)
            return
        for _ in range(1 + self._hits(frame, network.faults.repeated, 0.15)):
            self._main.put(frame, delay)

    def _hits(self, frame: str | bytes, kinds: tuple[str, ...], share: float) -> bool:
        head = frame[:120] if isinstance(frame, str) else frame[:120].decode(errors="replace")
        return any(kind in head for kind in kinds) and self._truth.chance(share)


def _mark_in(frame: str | bytes) -> int:
    """That of the reply whose audio a frame of Gemini's has."""
    part = msgspec.json.decode(frame)["serverContent"]["modelTurn"]["parts"][0]
    return mark_of(b64decode(part["inlineData"]["data"]))


class _Lane:
    """Frames keep their order, so one that is held up holds up those behind it."""

    def __init__(self, arrived: "asyncio.Queue[str | bytes | ServiceError]") -> None:
        self._arrived = arrived
        self._loop = asyncio.get_running_loop()
        self._frames: deque[str | bytes | ServiceError] = deque()
        self._due = 0.0

    @property
    def wait(self) -> float:
        return max(0, self._due - self._loop.time())

    def put(self, frame: str | bytes | ServiceError, delay: float) -> None:
        self._frames.append(frame)
        self._due = max(self._due, self._loop.time() + delay)
        self._loop.call_at(self._due, self._deliver)

    def _deliver(self) -> None:
        self._arrived.put_nowait(self._frames.popleft())
