"""One caller's WebSocket, bounded so that whatever the caller does costs only their own call."""

import asyncio
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from starlette.websockets import WebSocket, WebSocketDisconnect

from turn_events.shield import shielded

T = TypeVar("T")

MAX_FRAME_BYTES = 32_768
MAX_OUTBOX_BYTES = 2_000_000
FRAMES_PER_S = 300
# A network that stalls delivers what it held all at once.
BURST_FRAMES = 1500
# A browser may run a hidden page's timers only once a minute.
SILENT_S = 90
CLOSING_S = 2

_CLOSE_CODES = {"ended": 1000, "malformed": 1007, "oversized": 1009, "service": 1011, "busy": 1013}
_POLICY_VIOLATION = 1008
_ALREADY_CLOSED = (WebSocketDisconnect, RuntimeError)


class Dropped(Exception):
    """The line is to be closed. `why` is one word, which the close frame carries."""

    def __init__(self, why: str) -> None:
        super().__init__(why)
        self.why = why


class Gone(Exception):
    """The caller has closed the line, or the network has."""


class Allowance:
    """A token bucket."""

    def __init__(self, per_s: float, burst: float) -> None:
        self._per_s = per_s
        self._burst = self._left = burst
        self._clock = asyncio.get_running_loop().time
        self._at = self._clock()

    def spend(self, amount: float = 1) -> None:
        now = self._clock()
        self._left = min(self._burst, self._left + (now - self._at) * self._per_s) - amount
        self._at = now
        if self._left < 0:
            raise Dropped("flood")


class Line:
    """An accepted WebSocket. `send` never waits."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._outbox: deque[str | bytes] = deque()
        self._outbox_bytes = 0
        self._wake = asyncio.Event()
        self._overflowed = asyncio.Event()
        self._frames = Allowance(FRAMES_PER_S, BURST_FRAMES)
        self._clock = asyncio.get_running_loop().time
        self._heard_at = self._clock()
        self._gone = False

    def send(self, frame: bytes | msgspec.Struct) -> None:
        """Queue bytes as a binary frame, or a message as JSON."""
        data = frame if isinstance(frame, bytes) else msgspec.json.encode(frame).decode()
        self._outbox_bytes += len(data)
        if self._outbox_bytes > MAX_OUTBOX_BYTES:
            self._overflowed.set()
        elif not self._overflowed.is_set():
            self._outbox.append(data)
            self._wake.set()

    async def receive(self) -> str | bytes:
        if self._gone or (message := await self._socket.receive())["type"] != "websocket.receive":
            self._gone = True
            raise Gone
        self._heard_at = self._clock()
        self._frames.spend()
        frame: str | bytes = message.get("bytes") or message.get("text") or b""
        if len(frame) > MAX_FRAME_BYTES:
            raise Dropped("oversized")
        return frame

    async def run(self, work: Coroutine[Any, Any, None]) -> None:
        """Do `work` until it ends or the line fails, and then close the line."""
        why = "ended"
        try:
            await first_of(work, self._write(), self._watch())
        except Gone:
            return
        except Dropped as dropped:
            why = dropped.why
        with suppress(TimeoutError, *_ALREADY_CLOSED):
            async with asyncio.timeout(CLOSING_S):
                if why == "ended":
                    await self._flush()
                await self._socket.close(_CLOSE_CODES.get(why, _POLICY_VIOLATION), why)

    async def _write(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            await self._flush()

    async def _flush(self) -> None:
        while self._outbox:
            frame = self._outbox.popleft()
            self._outbox_bytes -= len(frame)
            kind = "bytes" if isinstance(frame, bytes) else "text"
            with suppress(*_ALREADY_CLOSED):  # `receive` tells of that.
                await self._socket.send({"type": "websocket.send", kind: frame})

    async def _watch(self) -> None:
        heard_at = None
        while heard_at != self._heard_at:
            heard_at = self._heard_at
            with suppress(TimeoutError):
                async with asyncio.timeout_at(heard_at + SILENT_S):
                    await self._overflowed.wait()
                raise Dropped("unread")
        raise Dropped("silent")


def decode(decoder: msgspec.json.Decoder[T], frame: str | bytes) -> T:
    try:
        return decoder.decode(frame)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Dropped("malformed") from None


async def first_of(*works: Coroutine[Any, Any, object]) -> None:
    """Run all until one ends, cancel the rest and wait for them, and raise what the first did."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await shielded(_all_over(tasks))
    next(task for task in tasks if task in done).result()


async def _all_over(tasks: list[asyncio.Task[object]]) -> None:
    await asyncio.gather(*tasks, return_exceptions=True)
