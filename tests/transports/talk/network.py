"""A proxy on loopback between a browser and a server. It can speak https, stall and drop."""

import asyncio
from contextlib import asynccontextmanager, contextmanager, suppress

from anyio.from_thread import start_blocking_portal


class Proxy:
    """Set `target` to the server's port on loopback before anything connects."""

    def __init__(self, portal):
        self.port = self.target = 0
        self._portal = portal
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._writers = set()

    def stall(self):
        """Connections stay open, and new ones are taken, but no byte gets through."""
        self._portal.call(self._flowing.clear)

    def recover(self):
        self._portal.call(self._flowing.set)

    def drop(self):
        """Every connection is cut, and what a stall held back is lost. New ones work."""
        self._portal.call(self._drop)

    @asynccontextmanager
    async def listening(self, tls):
        async with await asyncio.start_server(self._relay, "127.0.0.1", 0, ssl=tls) as server:
            self.port = server.sockets[0].getsockname()[1]
            try:
                yield self
            finally:
                self._drop()

    def _drop(self):
        while self._writers:
            self._writers.pop().transport.abort()
        self._flowing.set()

    async def _relay(self, from_browser, to_browser):
        self._writers.add(to_browser)
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.target)
        self._writers.add(to_server)
        await asyncio.gather(
            self._pipe(from_browser, to_server), self._pipe(from_server, to_browser)
        )

    async def _pipe(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65_536):
                await self._flowing.wait()
                if writer.is_closing():
                    return
                writer.write(data)
                await writer.drain()
        await self._flowing.wait()
        writer.close()


@contextmanager
def proxy(tls=None):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Proxy(portal).listening(tls)) as running,
    ):
        yield running
