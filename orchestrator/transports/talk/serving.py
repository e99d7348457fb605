"""Runs the call applications on uvicorn, with the bounds that only a server can keep."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.types import ASGIApp
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from orchestrator.transports.calls import line
from orchestrator.transports.calls.draining import GRACE_S, Drain
from orchestrator.transports.calls.line import Allowance, Dropped
from orchestrator.transports.serving import serve_asgi

MAX_UNREAD_S = 10
"""Seconds for which a caller may take no data, after which `serve_calls` cuts the connection."""
# Time for an action that is running to finish, which a session waits for in any case.
STOPPING_S = 30
_SLICE_BYTES = 4096


class _BoundedSocket(WebSocketsSansIOProtocol):
    """Pings, fragments and unread bytes never reach an application, so they are bounded here."""

    _unread: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.transport.set_write_buffer_limits(0)
        self._allowance = Allowance(2 * line.MAX_FRAMES_PER_S, 2 * line.BURST_FRAMES)

    def data_received(self, data: bytes) -> None:
        """One read can hold 40,000 frames, and parsing them all would stall every call."""
        for at in range(0, len(data), _SLICE_BYTES):
            if not self.transport.is_closing():
                super().data_received(data[at : at + _SLICE_BYTES])

    def handle_events(self) -> None:
        try:
            self._allowance.spend(len(self.conn.events))
        except Dropped:
            self.transport.abort()
        else:
            super().handle_events()

    def send_receive_event_to_app(self) -> None:
        """uvicorn stops reading at every frame, which is a tenth of a call's CPU.

        Here it stops only when the frame before is still unread.
        """
        if self.read_paused or not self.queue.empty():
            super().send_receive_event_to_app()
        else:
            self.read_paused = True
            super().send_receive_event_to_app()
            self.read_paused = False

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unread = self.loop.call_later(MAX_UNREAD_S, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._unread is not None:
            self._unread.cancel()


@asynccontextmanager
async def serve_calls(
    app: ASGIApp, listener: socket.socket, *, grace_s: float = GRACE_S, goodbye: str | None = None
) -> AsyncIterator[str]:
    """Serve on `listener` and give its URL.

    Coming to the block's end drains it: new calls are refused, and those still open after `grace_s`
    hear `goodbye`, by default an apology in the bot's language. A cancellation or an exception does
    not wait for that. Then it closes `listener`, ends every call, and waits at most `STOPPING_S`
    for their sessions to close.

    It also cuts a connection that floods it with pings or fragments, or that takes no data. An ASGI
    application cannot see those, so on another server they are that server's job, as is refusing a
    large frame before it is read (`--ws-max-size 32768` in uvicorn).
    """
    drain = Drain(goodbye)
    async with serve_asgi(
        drain.around(app),
        listener,
        ws=_BoundedSocket,
        ws_max_size=line.MAX_FRAME_BYTES,
        ws_ping_interval=None,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=STOPPING_S,
    ) as url:
        yield url
        await drain.run(grace_s)
