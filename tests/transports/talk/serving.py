"""The talk application on loopback, and a client that behaves as the page does."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from itertools import count

from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from orchestrator.testing.memory_log import MemoryLog
from orchestrator.testing.speaker import TapeSpeaker
from orchestrator.transports.serving import listen
from orchestrator.transports.talk.app import talk_app
from orchestrator.transports.talk.serving import serve_calls
from tests.runtime.harness import assert_sound

TOKEN = "a-token-for-the-tests"


def on_loopback(app):
    return serve_calls(app, listen("127.0.0.1", 0))


@asynccontextmanager
async def serving(bot, **options):
    """Gives the URL and the log. Every call must have ended soundly, with no task left."""
    log = options.setdefault("log", MemoryLog())
    others = asyncio.all_tasks()
    async with on_loopback(talk_app(bot, token=TOKEN, **options)) as url:
        yield url, log
    assert asyncio.all_tasks() <= others
    for stored in getattr(log, "calls", {}).values():
        if stored.events:
            assert_sound(stored)


def dial(url, token=TOKEN, **options):
    options.setdefault("origin", "/".join(url.split("/")[:3]))
    options.setdefault("subprotocols", ["talk.v1", f"token.{token}"])
    address = f"ws{url.removeprefix('http')}/call"
    return connect(address, proxy=None, ping_interval=None, compression=None, **options)


async def closed(socket):
    """Read to the end, and give the reason in the server's close frame."""
    with suppress(ConnectionClosed):
        async with asyncio.timeout(1000):
            async for _ in socket:
                pass
    return socket.close_reason


class Page:
    def __init__(self, socket):
        self.socket, self.speaker, self.messages = socket, TapeSpeaker(), []
        self._stretch = self._base = self._reported = 0
        self._ids = count(1)

    async def send(self, kind, **fields):
        await self.socket.send(json.dumps({"type": kind, **fields}))

    async def ask(self, kind, **fields):
        """Whether the server has done it."""
        number = next(self._ids)
        await self.send(kind, id=number, **fields)
        return (await self.until("answer", id=number))["done"]

    def all(self, kind):
        return [message for message in self.messages if message["type"] == kind]

    async def until(self, kind, **fields):
        async with asyncio.timeout(60):
            while not (found := [it for it in self.all(kind) if fields.items() <= it.items()]):
                await asyncio.sleep(0.05)
        return found[0]

    async def read(self):
        with suppress(ConnectionClosed):
            async for frame in self.socket:
                if isinstance(frame, bytes):
                    self.speaker.play(frame)
                    continue
                self.messages.append(message := json.loads(frame))
                if message["type"] == "clear":
                    self.speaker.clear()
                    self._stretch = message["stretch"]
                    self._base = self._reported = self.speaker.position()

    async def report(self):
        with suppress(ConnectionClosed):
            while True:
                await asyncio.sleep(0.1)
                if (position := self.speaker.position()) > self._reported:
                    self._reported = position
                    await self.send("played", stretch=self._stretch, bytes=position - self._base)


@asynccontextmanager
async def on_page(url):
    async with dial(url) as socket:
        page = Page(socket)
        tasks = [asyncio.create_task(page.read()), asyncio.create_task(page.report())]
        try:
            ready = await page.until("ready")
            page.session, page.receipt = ready["session"], ready["receipt"]
            yield page
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
