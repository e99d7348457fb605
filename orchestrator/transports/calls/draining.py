"""Stopping a server gently: no new calls, time for the open ones, and then a goodbye."""

from contextlib import suppress

import anyio
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from orchestrator.errors import SessionClosed
from orchestrator.runtime.session import Session

GRACE_S = 15.0
LAST_REPLY_S = 3.0
# With the grace, this is within the 30 s that Kubernetes waits before it kills.
GOODBYE_S = 12.0

ONGOING = "/ongoing"
"""Routes under this serve calls that have begun, so they still answer while the server stops."""

_KEY = "orchestrator.drain"


class Drain:
    """A server's way to tell its calls that it is stopping."""

    def __init__(self, goodbye: str | None = None) -> None:
        self.begun = anyio.Event()
        self._goodbye = goodbye
        self._grace_over = anyio.Event()
        self._lines = 0
        self._empty = anyio.Event()

    @staticmethod
    def of(connection: HTTPConnection) -> "Drain":
        """On any other server than ours, one that never begins."""
        return connection.scope.get(_KEY) or Drain()

    def around(self, app: ASGIApp) -> ASGIApp:
        async def serve(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] == "websocket":
                self._lines += 1
                try:
                    await app({**scope, _KEY: self}, receive, send)
                finally:
                    self._lines -= 1
                    self._note_if_empty()
            elif self.begun.is_set() and f"{ONGOING}/" not in scope.get("path", ""):
                # A balancer then looks elsewhere, and so does Twilio.
                await PlainTextResponse("The server is stopping.", 503)(scope, receive, send)
            else:
                await app(scope, receive, send)

        return serve

    async def run(self, grace_s: float) -> None:
        """Return as soon as no call is left."""
        self.begun.set()
        self._note_if_empty()
        with anyio.move_on_after(grace_s):
            await self._empty.wait()
        self._grace_over.set()
        with anyio.move_on_after(GOODBYE_S):
            await self._empty.wait()

    async def see_off(self, session: Session) -> None:
        """Return once the grace is over, and this call has had its goodbye."""
        await self._grace_over.wait()
        bot = session.bot
        words = bot.spoken_language.shutdown if self._goodbye is None else self._goodbye.strip()
        with suppress(SessionClosed):
            with anyio.move_on_after(LAST_REPLY_S):
                await session.idle()
            session.interrupt()
            await session.hang_up(words)

    def _note_if_empty(self) -> None:
        if self.begun.is_set() and not self._lines:
            self._empty.set()
