"""A connection in memory, for simulated providers that need no network."""

import asyncio

from orchestrator.errors import ServiceError


class MemorySocket:
    """One end of a connection. It satisfies the `Socket` port."""

    def __init__(self) -> None:
        # An anyio stream would pass the turn to other tasks at each frame, which a socket with
        # frames waiting does not.
        self._inbox: asyncio.Queue[str | bytes | ServiceError] = asyncio.Queue()
        self._closed: ServiceError | None = None
        self._peer = self

    @classmethod
    def pair(cls) -> tuple["MemorySocket", "MemorySocket"]:
        near, far = cls(), cls()
        near._peer, far._peer = far, near
        return near, far

    async def send(self, frame: str | bytes, /) -> None:
        if self._closed:
            raise self._closed
        self._peer._inbox.put_nowait(frame)

    async def recv(self) -> str | bytes:
        frame = await self._inbox.get()
        if isinstance(frame, ServiceError):
            self._inbox.put_nowait(frame)
            raise frame
        return frame

    def close(self, error: ServiceError | None = None) -> None:
        """Close both ends. Each raises `error` once it has read what was sent before."""
        error = error or ServiceError("connection", "the connection was closed")
        for end in (self, self._peer):
            end._closed = error
            end._inbox.put_nowait(error)
