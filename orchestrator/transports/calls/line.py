"""One caller's WebSocket, bounded so that whatever the caller does costs only their own call."""

import asyncio
import math
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

import anyio
import msgspec
from starlette.websockets import WebSocket, WebSocketDisconnect

from orchestrator.runtime.groups import first_of

T = TypeVar("T")

MAX_FRAME_BYTES = 32_768
"""Bytes in one WebSocket frame from a page or from Twilio. More closes it with code 1009."""
MAX_OUTBOX_BYTES = 2_000_000
"""Bytes waiting to be sent to one caller. More ends that call, with the reason `unread`."""
MAX_FRAMES_PER_S = 300
"""Frames a second from one caller, in bursts of 1,500. More ends that call as a `flood`."""
# A network that stalls delivers what it held all at once.
BURST_FRAMES = 1500
# A browser may run a hidden page's timers only once a minute.
MAX_SILENT_S = 90
"""Seconds with no frame from a caller, after which the call ends with the reason `silent`."""
CLOSING_S = 2

_CLOSE_CODES = {"ended": 1000, "malformed": 1007, "oversized": 1009, "service": 1011, "busy": 1013}
_POLICY_VIOLATION = 1008
_ALREADY_CLOSED = (WebSocketDisconnect, RuntimeError)


class Dropped(Exception):
    """The line is to be closed. The message is one word, which the close frame carries."""


class Gone(Exception):
    """The caller has closed the line, or the network has."""


class Allowance:
    """A token bucket. It reads the loop's clock, as anyio's cannot be read outside a task."""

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
        # Its bound is in bytes, which a stream cannot count.
        self._outbox, self._unsent = anyio.create_memory_object_stream[str | bytes](math.inf)
        self._outbox_bytes = 0
        self._overflowed = anyio.Event()
        self._frames = Allowance(MAX_FRAMES_PER_S, BURST_FRAMES)
        self._heard_at = anyio.current_time()
        self._gone = False

    def send(self, frame: bytes | msgspec.Struct) -> None:
        """Queue bytes as a binary frame, or a message as JSON."""
        data = frame if isinstance(frame, bytes) else msgspec.json.encode(frame).decode()
        self._outbox_bytes += len(data)
        if self._outbox_bytes > MAX_OUTBOX_BYTES:
            self._overflowed.set()
        elif not self._overflowed.is_set():
            with suppress(anyio.ClosedResourceError):  # A speaker's timer may outlive the line.
                self._outbox.send_nowait(data)

    async def receive(self) -> str | bytes:
        """The next frame. It raises `Gone`, or `Dropped` for a frame too many or too large."""
        if self._gone or (message := await self._socket.receive())["type"] != "websocket.receive":
            self._gone = True
            raise Gone
        self._heard_at = anyio.current_time()
        self._frames.spend()
        frame: str | bytes = message.get("bytes") or message.get("text") or b""
        if len(frame) > MAX_FRAME_BYTES:
            raise Dropped("oversized")
        return frame

    async def run(self, work: Awaitable[None]) -> None:
        """Do `work` until it ends or the line fails, and then close the line."""
        why = "ended"
        try:
            with self._unsent:
                await first_of(self._do(work), self._write(), self._watch())
        except Gone:
            return
        except Dropped as dropped:
            why = str(dropped)
        with anyio.move_on_after(CLOSING_S), suppress(*_ALREADY_CLOSED):
            await self._socket.close(_CLOSE_CODES.get(why, _POLICY_VIOLATION), why)

    async def _do(self, work: Awaitable[None]) -> None:
        with self._outbox:
            await work
        await anyio.sleep(CLOSING_S)  # Unless `_write` comes to the outbox's end sooner.

    async def _write(self) -> None:
        async for frame in self._unsent:
            self._outbox_bytes -= len(frame)
            kind = "bytes" if isinstance(frame, bytes) else "text"
            with suppress(*_ALREADY_CLOSED):  # `receive` tells of that.
                await self._socket.send({"type": "websocket.send", kind: frame})

    async def _watch(self) -> None:
        """It looks again when a deadline passes, which is cheaper than moving one each frame."""
        heard_at = None
        while heard_at != self._heard_at:
            heard_at = self._heard_at
            with anyio.CancelScope(deadline=heard_at + MAX_SILENT_S):
                await self._overflowed.wait()
                raise Dropped("unread")
        raise Dropped("silent")


def decode(decoder: msgspec.json.Decoder[T], frame: str | bytes) -> T:
    try:
        return decoder.decode(frame)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Dropped("malformed") from None
